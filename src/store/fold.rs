//! Folds a write's statements into one for Postgres, where each costs a round trip.
//!
//! The parts of a folded statement do not see each other's changes, and must not change the same row. So only those
//! are folded that each write one table and read no other, and never two of one table.

use super::sql::Sql;

/// Statements that can run as one. A statement that can be folded with no other is alone in its own.
#[derive(Default)]
pub(super) struct Fold(Vec<Sql>);

impl Fold {
    /// `statements` in as few folds as keep their meaning.
    pub(super) fn all(statements: impl IntoIterator<Item = Sql>) -> Vec<Self> {
        let mut folds: Vec<Self> = Vec::new();
        for statement in statements {
            match folds.last_mut() {
                Some(fold) if sole_table(&statement).is_some_and(|table| fold.has_room_for(table)) => {
                    fold.0.push(statement);
                }
                _ => folds.push(Self::from(statement)),
            }
        }
        folds
    }

    /// Whether a statement that writes only `table` can run with these.
    pub(super) fn has_room_for(&self, table: &str) -> bool {
        self.0.iter().all(|part| sole_table(part).is_some_and(|other| other != table))
    }

    /// The statement that does all this. There is none for the default, which is empty.
    pub(super) fn into_sql(mut self) -> Sql {
        let last = self.0.pop().expect("a fold has a statement");
        self.with(last)
    }

    /// One statement that does all this, and `last`, whose parameters come last.
    pub(super) fn with(self, last: Sql) -> Sql {
        if self.0.is_empty() {
            return last;
        }
        let (mut parts, mut values) = (Vec::new(), Vec::new());
        for (place, part) in self.0.into_iter().enumerate() {
            parts.push(format!("part{place} AS ({})", renumbered(part.text.as_str(), values.len())));
            values.extend(part.values);
        }
        let text = format!("WITH {} {}", parts.join(", "), renumbered(last.text.as_str(), values.len()));
        values.extend(last.values);
        Sql { values, ..Sql::composed(text) }
    }
}

impl From<Sql> for Fold {
    fn from(statement: Sql) -> Self {
        Self(vec![statement])
    }
}

/// The table that `statement` writes, unless it may read another.
fn sole_table(statement: &Sql) -> Option<&str> {
    let text = statement.text.as_str();
    let rest = ["INSERT INTO ", "UPDATE ", "DELETE FROM "].iter().find_map(|verb| text.strip_prefix(verb))?;
    rest.split_whitespace().next().filter(|_| !["SELECT", "FROM", "USING"].iter().any(|word| rest.contains(word)))
}

/// `text` with `by` added to the number of each parameter. Our statements have no other `$`.
fn renumbered(text: &str, by: usize) -> String {
    let mut pieces = text.split('$');
    let start = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(start, |text, piece| {
        let rest = piece.trim_start_matches(|character: char| character.is_ascii_digit());
        let number: usize = piece[..piece.len() - rest.len()].parse().expect("a parameter has a number");
        text + "$" + &(number + by).to_string() + rest
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::sql::sql;

    fn folded(statements: impl IntoIterator<Item = Sql>) -> Vec<(String, usize)> {
        let statements = Fold::all(statements).into_iter().map(Fold::into_sql);
        statements.map(|sql| (sql.text.as_str().to_owned(), sql.values.len())).collect()
    }

    #[test]
    fn each_part_keeps_its_own_parameters() {
        let statements = [
            sql!("INSERT INTO a VALUES ($1, $2) ON CONFLICT (x) DO UPDATE SET y = $2", 1u64, 2u64),
            sql!("UPDATE b SET x = $1", 3u64),
            sql!("DELETE FROM c WHERE x = $1 AND y = $10", 4u64),
        ];
        let text = "WITH part0 AS (INSERT INTO a VALUES ($1, $2) ON CONFLICT (x) DO UPDATE SET y = $2), \
                    part1 AS (UPDATE b SET x = $3) DELETE FROM c WHERE x = $4 AND y = $13";
        assert_eq!(folded(statements), [(text.to_owned(), 4)]);
    }

    #[test]
    fn what_could_depend_on_an_earlier_statement_waits_for_it() {
        for later in [
            "DELETE FROM a",
            "INSERT INTO b SELECT * FROM a",
            "UPDATE b SET x = a.x FROM a",
            "DELETE FROM b USING a",
            "WITH moved AS (VALUES (1)) UPDATE b SET x = 1",
        ] {
            for texts in [["UPDATE a SET x = 1", later], [later, "UPDATE a SET x = 1"]] {
                assert_eq!(folded(texts.map(Sql::new)), texts.map(|text| (text.to_owned(), 0)));
            }
        }
    }
}
