//! From whatever an agent said to a text that a room takes.

use roomhub_protocol::message::MAX_TEXT_BYTES;
use roomhub_protocol::room::op::Op;

const CUT: &str = "\n[The answer was cut here: it is longer than a post may be.]";

/// `None` when the agent has nothing to say.
pub(super) fn postable(said: &str) -> Option<String> {
    let said = said.trim_end();
    // Blank lines go, and the first line keeps its indent.
    let indent = said.len() - said.trim_start().len();
    let mut text = said[said[..indent].rfind('\n').map_or(0, |end| end + 1)..].to_owned();
    if Op::from_text(&text, "").is_some() {
        text = format!("```json\n{text}\n```");
    }
    if text.len() > MAX_TEXT_BYTES {
        text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES - CUT.len()));
        text += CUT;
    }
    Some(text).filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blank_lines_around_an_answer_go() {
        assert_eq!(postable("\r\n \n  indented\n\nend\r\n").unwrap(), "  indented\n\nend");
        assert_eq!(postable(" \n\t\n"), None);
    }

    #[test]
    fn only_an_answer_over_the_limit_is_cut_and_between_characters() {
        let full = "é".repeat(MAX_TEXT_BYTES / 2);
        assert_eq!(postable(&full).unwrap(), full);
        for start in ["a", "ab"] {
            let cut = postable(&format!("{start}{full}")).unwrap();
            assert!(cut.len() <= MAX_TEXT_BYTES && cut.ends_with(CUT));
        }
    }
}
