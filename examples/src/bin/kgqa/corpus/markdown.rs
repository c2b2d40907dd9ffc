//! The prose of a Markdown file: what a reader of the rendered page sees, but for its code blocks.

use html5gum::{DefaultEmitter, Token, Tokenizer};
use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// The elements of HTML that stand apart from the text around them.
const BLOCKS: &str = "address article aside blockquote caption center dd details div dl dt \
    figcaption figure footer h1 h2 h3 h4 h5 h6 header hr li main nav ol p pre section summary \
    table td th title tr ul";

/// Paragraphs are separated by blank lines.
pub(super) fn prose(markdown: &str) -> String {
    let (mut prose, mut html, mut in_code) = (String::new(), String::new(), false);
    let options = Options::ENABLE_TABLES | Options::ENABLE_YAML_STYLE_METADATA_BLOCKS;
    for event in Parser::new_ext(markdown, options) {
        match event {
            Event::Start(Tag::CodeBlock(_) | Tag::MetadataBlock(_)) => in_code = true,
            Event::End(TagEnd::CodeBlock | TagEnd::MetadataBlock(_)) => in_code = false,
            Event::Text(text) if !in_code => prose += &text,
            Event::Code(code) => prose.extend(["`", &code, "`"]),
            Event::SoftBreak | Event::HardBreak => add_text(&mut prose, "\n"),
            Event::Start(
                Tag::Paragraph | Tag::Heading { .. } | Tag::Item | Tag::TableCell | Tag::HtmlBlock,
            ) => prose += "\n\n",
            // A block comes line by line, and a tag or a comment may span lines.
            Event::Html(line) => html += &line,
            Event::End(TagEnd::HtmlBlock) => add_html(&mut prose, &std::mem::take(&mut html)),
            Event::InlineHtml(tag) => add_html(&mut prose, &tag),
            _ => {}
        }
    }
    prose
}

fn add_html(prose: &mut String, html: &str) {
    let mut emitter = DefaultEmitter::default();
    // Without this, a `<` in a script would begin a tag.
    emitter.naively_switch_states(true);
    let mut in_code = false;
    for token in Tokenizer::new_with_emitter(html, emitter).flatten() {
        let (name, opens) = match token {
            Token::StartTag(tag) => (tag.name, true),
            Token::EndTag(tag) => (tag.name, false),
            Token::String(text) if !in_code => {
                add_text(prose, &String::from_utf8_lossy(&text));
                continue;
            }
            _ => continue,
        };
        match &name[..] {
            b"script" | b"style" => in_code = opens,
            b"br" => *prose += "\n",
            name if BLOCKS.split(' ').any(|block| block.as_bytes() == name) => *prose += "\n\n",
            _ => {}
        }
    }
}

/// A `<br>` at the end of a line is one line break, and must not end the paragraph.
fn add_text(prose: &mut String, text: &str) {
    *prose += if prose.ends_with('\n') { text.trim_start() } else { text };
}

#[cfg(test)]
mod tests {
    use super::prose;

    fn paragraphs(markdown: &str) -> Vec<String> {
        let prose = prose(markdown);
        prose.split("\n\n").map(|part| part.trim().to_owned()).filter(|p| !p.is_empty()).collect()
    }

    #[test]
    fn markup_and_code_blocks_are_left_out() {
        let text = "# Title\n[Rust](x.html) has *no* `null`.\n```\nlet x;\n```\n- One.\n- Two.";
        assert_eq!(paragraphs(text), ["Title", "Rust has no `null`.", "One.", "Two."]);
    }

    #[test]
    fn the_text_inside_html_is_kept() {
        let text = "<div\n  class=\"a>b\">Salt &amp; <b>pep</b>per.<!-- a\nnote --></div>\n\n\
            <TABLE><tr><td>Left<td>Right</td></tr></TABLE>\n\n\
            <script>if (a<b) hide()</script>\n\n\
            Lake<br>Orrin and Port<br/>\nAvel have H<sub>2</sub>O.";
        let last = "Lake\nOrrin and Port\nAvel have H2O.";
        assert_eq!(paragraphs(text), ["Salt & pepper.", "Left", "Right", last]);
    }
}
