//! A JSON text that is serialised once and then copied out with a few values changed.

use std::ops::Range;

/// A text with `N` kinds of hole.
#[derive(Debug, Clone)]
pub(crate) struct Stencil<const N: usize> {
    text: String,
    /// In the order of the text, each with the number of the value that goes there.
    holes: Vec<(Range<usize>, usize)>,
}

impl<const N: usize> Stencil<N> {
    /// Cuts each of `marks` out of `text`, wherever it is. A mark must be one that nobody else could have put there.
    pub(crate) fn new(text: String, marks: [&str; N]) -> Self {
        let places = |(kind, mark): (usize, &str)| {
            memchr::memmem::find_iter(text.as_bytes(), mark)
                .map(|start| (start..start + mark.len(), kind))
                .collect::<Vec<_>>()
        };
        let mut holes: Vec<_> = marks.into_iter().enumerate().flat_map(places).collect();
        holes.sort_unstable_by_key(|(hole, _)| hole.start);
        Self { text, holes }
    }

    /// The length of the text, marks included.
    pub(crate) fn size(&self) -> usize {
        self.text.len()
    }

    /// Makes `out` the text with `values`, as they are, in the places of the marks.
    pub(crate) fn fill(&self, values: [&str; N], out: &mut String) {
        out.clear();
        let mut copied = 0;
        for (hole, kind) in &self.holes {
            out.push_str(&self.text[copied..hole.start]);
            out.push_str(values[*kind]);
            copied = hole.end;
        }
        out.push_str(&self.text[copied..]);
    }
}
