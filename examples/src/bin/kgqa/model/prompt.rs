//! What the model is asked about a chunk, and how its answer becomes relations.

use serde::Deserialize;
use serde_json::{Value, json};

use super::error::LlmError;
use super::params::ModelParams;
use crate::chunks::Chunk;
use crate::rules::Relation;

const TASK: &str = "You get numbered sentences. List the facts that they state, as JSON: \
    {\"relations\": [{\"sentence\": 1, \"head\": \"..\", \"tail\": \"..\", \"question\": \"..\"}]}. \
    `head` is what the fact is about, and `tail` the other thing that it names, both as the text spells them. \
    `question` names the head, is clear without the text, is in the text's language, and is answered by that sentence.";

/// The most relations that are asked for, which keeps a weak model from going round in circles.
const PER_SENTENCE: usize = 3;

/// The body of a request.
pub(super) fn request(model: &str, chunk: &Chunk, params: &ModelParams) -> Value {
    let lines = chunk.sentences.iter().zip(1..).map(|(text, number)| format!("{number}. {text}\n"));
    let mut body = json!({
        "model": model,
        "messages": [
            { "role": "system", "content": TASK },
            { "role": "user", "content": lines.collect::<String>() },
        ],
        "max_completion_tokens": params.max_tokens,
        "response_format": {
            "type": "json_schema",
            "json_schema": { "name": "relations", "strict": true, "schema": schema(chunk) },
        },
    });
    if let Some(fields) = body.as_object_mut() {
        fields.extend(params.request.clone());
        fields.retain(|_, value| !value.is_null());
    }
    body
}

fn schema(chunk: &Chunk) -> Value {
    let object = |required: &[&str], properties: Value| json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false });
    let (text, count) = (json!({ "type": "string" }), chunk.sentences.len());
    let number = json!({ "type": "integer", "minimum": 1, "maximum": count });
    let relation = object(
        &["head", "question", "sentence", "tail"],
        json!({ "head": text, "question": text, "sentence": number, "tail": text }),
    );
    let list = json!({ "type": "array", "items": relation, "maxItems": count * PER_SENTENCE });
    object(&["relations"], json!({ "relations": list }))
}

/// Meant to be too high, so that a budget holds: the longest answer, and a token for every three
/// bytes of the request, which is one Chinese character.
pub(super) fn tokens(model: &str, chunk: &Chunk, params: &ModelParams) -> u64 {
    request(model, chunk, params).to_string().len() as u64 / 3 + u64::from(params.max_tokens.get())
}

#[derive(Deserialize)]
struct Answer {
    relations: Vec<Found>,
}

#[derive(Deserialize)]
struct Found {
    sentence: usize,
    head: String,
    tail: String,
    question: String,
}

/// The model only points at a passage, so a pair's answer never says more than the documents do.
pub(super) fn relations(answer: &str, chunk: &Chunk) -> Result<Vec<Relation>, LlmError> {
    // A model that is not held to the schema likes to put a code fence around its JSON.
    let json = answer.trim().trim_start_matches("```json").trim_matches('`');
    let Answer { relations } =
        serde_json::from_str(json).map_err(|error| LlmError::Malformed(error.to_string()))?;
    let relation = |Found { sentence, head, tail, question }| {
        let passage = sentence.checked_sub(1).and_then(|at| chunk.sentences.get(at));
        let passage = passage
            .ok_or_else(|| LlmError::Malformed(format!("there is no sentence {sentence}")))?;
        let [head, tail, question] = [head, tail, question].map(|text| text.trim().to_owned());
        if head.is_empty() || question.is_empty() {
            return Err(LlmError::Malformed("a relation lacks its head or question".into()));
        }
        Ok(Relation {
            subject: head.clone(),
            head,
            tails: Vec::from_iter((!tail.is_empty()).then_some(tail)),
            question,
            passage: passage.clone(),
            source: chunk.source.clone(),
        })
    };
    relations.into_iter().map(relation).collect()
}
