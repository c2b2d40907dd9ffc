# Two training sets from one knowledge graph: `partition` and `generate` are each used twice.
#   kgqa run --pipeline examples/pipelines/two-sets.yaml
max_workers: 4
pipeline:
  - name: read
  - name: statistics
  - name: chunk
  - name: build_kg

  - name: chains
    op: partition
    params:
      method: dfs
      method_params: { max_units_per_community: 6 }
  - name: multi_hop
    op: generate
    deps: [chains]
    params: { method: multi_hop, data_format: Sharegpt, output: multi_hop.jsonl }

  - name: stars
    op: partition
    params:
      method: bfs
      method_params: { max_units_per_community: 20 }
  - name: aggregated
    op: generate
    deps: [stars]
    params: { method: aggregated, data_format: ChatML, output: aggregated.jsonl }
