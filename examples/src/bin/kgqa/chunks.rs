//! Cuts text into sentences and packs them into chunks, in any script.

use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

use crate::corpus::Document;

/// Both sizes count characters.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ChunkParams {
    pub(crate) chunk_size: usize,
    /// A chunk starts with as many of the last one's sentences as fit into this.
    pub(crate) chunk_overlap: usize,
}

impl Default for ChunkParams {
    fn default() -> Self {
        Self { chunk_size: 512, chunk_overlap: 64 }
    }
}

/// A chunk does not know its position, so that it stays cached when the text above it changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Chunk {
    pub(crate) source: String,
    pub(crate) sentences: Vec<String>,
}

pub(crate) fn split(document: &Document, params: &ChunkParams) -> Vec<Chunk> {
    let ChunkParams { chunk_size, chunk_overlap } = *params;
    let length = |sentence: &String| sentence.chars().count();
    let (mut chunks, mut open, mut used) = (Vec::new(), Vec::new(), 0);
    for paragraph in paragraphs(&document.text) {
        let pieces = paragraph.split_sentence_bounds().flat_map(|s| cut(s.trim(), chunk_size));
        for (index, piece) in pieces.enumerate() {
            let needed = length(&piece);
            // Ending early at a paragraph brings the cuts back into step soon after an edit.
            let at_good_place = index == 0 && used > chunk_size / 2;
            if !open.is_empty() && (at_good_place || needed > chunk_size.saturating_sub(used)) {
                chunks.push(Chunk { source: document.source.clone(), sentences: open.clone() });
                let room = chunk_overlap.min(chunk_size.saturating_sub(needed));
                open.retain(|sentence| {
                    let fits = used <= room;
                    used -= if fits { 0 } else { length(sentence) };
                    fits
                });
            }
            used += needed;
            open.push(piece);
        }
    }
    if !open.is_empty() {
        chunks.push(Chunk { source: document.source.clone(), sentences: open });
    }
    chunks
}

/// Each paragraph as one line, with single spaces and composed accents.
fn paragraphs(text: &str) -> Vec<String> {
    let text: String = text.nfc().filter(|c| !c.is_control() || c.is_whitespace()).collect();
    let (mut paragraphs, mut after_gap) = (Vec::<String>::new(), true);
    for line in text.lines() {
        let line = line.split_whitespace().collect::<Vec<_>>().join(" ");
        match paragraphs.last_mut() {
            _ if line.is_empty() => {}
            Some(last) if !after_gap || breaks_off(last, &line) => {
                if !(last.ends_with(is_chinese) && line.starts_with(is_chinese)) {
                    last.push(' ');
                }
                last.push_str(&line);
            }
            _ => paragraphs.push(line.clone()),
        }
        after_gap = line.is_empty();
    }
    paragraphs
}

/// Whether a blank line lies in mid sentence, as in text taken from a PDF.
fn breaks_off(before: &str, after: &str) -> bool {
    before.ends_with(char::is_lowercase) && after.starts_with(char::is_lowercase)
}

/// Han characters and the full-width punctuation that goes with them.
pub(crate) fn is_chinese(c: char) -> bool {
    matches!(c, '\u{3001}'..='\u{303f}' | '\u{3400}'..='\u{9fff}' | '\u{ff01}'..='\u{ff1f}')
}

/// Divides a sentence that is longer than a chunk, never inside what a reader sees as a character.
fn cut(sentence: &str, size: usize) -> Vec<String> {
    if !sentence.is_empty() && sentence.chars().count() <= size {
        return vec![sentence.to_owned()];
    }
    let (mut pieces, mut room) = (Vec::<String>::new(), 0);
    for grapheme in sentence.graphemes(true) {
        let needed = grapheme.chars().count();
        match pieces.last_mut() {
            Some(piece) if needed <= room => piece.push_str(grapheme),
            _ => {
                pieces.push(grapheme.to_owned());
                room = size;
            }
        }
        room = room.saturating_sub(needed);
    }
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chunked(text: &str, chunk_size: usize, chunk_overlap: usize) -> Vec<String> {
        let document = Document { source: String::new(), text: text.into() };
        let chunks = split(&document, &ChunkParams { chunk_size, chunk_overlap });
        chunks.iter().map(|chunk| chunk.sentences.join("|")).collect()
    }

    #[test]
    fn chunks_overlap_by_whole_sentences() {
        let chunks = chunked("One a. Two\nb. Six\n\nc. Ten d.", 13, 6);
        assert_eq!(chunks, ["One a.|Two b.", "Two b.|Six c.", "Six c.|Ten d."]);
    }

    #[test]
    fn no_size_loses_text_or_splits_a_character() {
        let text = "长江是河。👩‍🎨画画。नमस्ते।Ελλάδα.";
        for size in 1..30 {
            let chunks = chunked(text, size, 0).join("|");
            assert_eq!(chunks.replace('|', ""), text);
            assert!(chunks.contains("👩‍🎨"), "{chunks}");
        }
    }

    #[test]
    fn an_edit_leaves_distant_chunks_as_they_were() {
        let text: String = (0..40).map(|n| format!("Part {n} starts. It goes on.\n\n")).collect();
        let before = chunked(&text, 50, 12);
        let after = chunked(&text.replace("Part 3 ", "A new line. Part 3 "), 50, 12);
        assert_eq!(after.iter().filter(|chunk| !before.contains(chunk)).count(), 1);
    }
}
