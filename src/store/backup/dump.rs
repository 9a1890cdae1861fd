//! Writes one snapshot of the store out as a backup.

use std::io::Write;

use anyhow::Result;

use super::format::{Header, Writer};
use super::session::{Hub, Session};
use super::{Contents, Counts, catalogue};
use crate::clock;
use crate::store::Address;

/// Streams every row to `sink`. Secrets stay sealed, so it needs no key.
pub(crate) async fn dump(address: &Address<'_>, sink: &mut dyn Write) -> Result<Contents> {
    Session::read(address, async |session| {
        let Hub { schema, master_key_id } = session.hub().await?;
        let (roomhub, taken_at) = (env!("CARGO_PKG_VERSION").into(), clock::now_ms());
        let header = Header { roomhub, taken_at, schema, master_key_id, tables: catalogue::tables(schema).await? };
        let mut writer = Writer::start(sink, &header)?;
        let mut rows = Counts::new();
        for table in header.tables {
            let (all, kinds) = (format!("SELECT {} FROM \"{}\"", table.column_list(), table.name), table.kinds());
            let count = rows.entry(table.name).or_default();
            let take = |values: Vec<_>| {
                *count += 1;
                writer.row(&values)
            };
            session.each_row(all, Vec::new(), &kinds, take).await?;
            writer.end_table()?;
        }
        Ok(Contents { taken_at, master_key_id: header.master_key_id, rows })
    })
    .await
}
