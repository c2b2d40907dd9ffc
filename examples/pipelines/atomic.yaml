# One pair per relation.
#   kgqa run --pipeline examples/pipelines/atomic.yaml --set read.input_file=docs/
pipeline:
  - name: read
  - name: chunk
    params: { chunk_size: 1024, chunk_overlap: 100 }
  - name: build_kg
  - name: partition
    params:
      method: dfs
      method_params: { max_units_per_community: 1 }
  - name: generate
    params: { method: atomic, data_format: Alpaca, output: qa.jsonl }
