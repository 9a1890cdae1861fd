//! Help for an operator who mistyped a name.

/// Says that `name` is not one of `known`, and which of them it is nearest to.
pub(crate) fn unknown(name: &str, known: &[&str]) -> String {
    let shown: String = name.chars().take(64).collect();
    let likeness = |candidate: &str| strsim::jaro_winkler(&shown.to_lowercase(), &candidate.to_lowercase());
    match known.iter().max_by(|one, other| likeness(one).total_cmp(&likeness(other))) {
        Some(nearest) => format!("{shown:?} is not known; the nearest valid name is `{nearest}`"),
        None => format!("{shown:?} is not known"),
    }
}

/// Whether `name` is not one of `known`, but differs from one only in letter case or by two keystrokes.
pub(crate) fn is_slip(name: &str, known: &[&str]) -> bool {
    let is_near = |candidate: &&str| strsim::osa_distance(&name.to_lowercase(), &candidate.to_lowercase()) <= 2;
    !known.contains(&name) && known.iter().any(is_near)
}
