//! A backup, and one frame of its rows, which a fuzzer could not get past the hashes.

#[allow(dead_code, reason = "the commands use the rest")]
#[path = "../../../../src/store/backup/format.rs"]
mod format;

use anyhow::Result;

use self::format::{Header, Kind, Reader, Writer};
use super::value::Value;

const KINDS: [Kind; 4] = [Kind::Flag, Kind::Integer, Kind::Text, Kind::Bytes];

fn write(values: &[Value]) -> Vec<u8> {
    let header = Header { roomhub: "0".into(), taken_at: 0, schema: 1, master_key_id: "k".into(), tables: Vec::new() };
    let mut bytes = Vec::new();
    let mut writer = Writer::start(&mut bytes, &header).unwrap();
    values.chunks(KINDS.len()).for_each(|row| writer.row(row).unwrap());
    writer.end_table().unwrap();
    bytes
}

/// The frames of its one table, joined.
fn read(mut bytes: &[u8]) -> Result<Vec<u8>> {
    let (Reader { mut frames, .. }, mut rows) = (Reader::start(&mut bytes)?, Vec::new());
    while let Some(frame) = frames.rows()? {
        rows.extend(frame);
    }
    frames.finish().map(|()| rows)
}

/// Nothing but the very bytes that were written is read as a backup or as rows.
pub(crate) fn check(input: &[u8]) -> bool {
    if let Ok(rows) = read(input) {
        assert_eq!(write(&format::values(&rows, &KINDS).unwrap()), input);
        return true;
    }
    format::values(input, &KINDS).map(|values| assert_eq!(read(&write(&values)).unwrap(), input)).is_some()
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let full = [
        Value::Flag(Some(true)),
        Value::Integer(Some(-2)),
        Value::Text(Some("é".into())),
        Value::Bytes(Some(vec![0xff])),
    ];
    let empty = [Value::Flag(None), Value::Integer(None), Value::Text(None), Value::Bytes(None)];
    let backup = write([full, empty].as_flattened());
    vec![read(&backup).unwrap(), backup]
}
