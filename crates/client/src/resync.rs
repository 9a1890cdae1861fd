//! Going on with a log that has changed behind a cursor, as it does when its hub is restored from a backup.

use std::num::NonZeroU32;

use crate::{Cursor, Error, Room, Verified};

/// An erased entry has no time, so a probe takes a few.
const PROBE: NonZeroU32 = NonZeroU32::new(16).expect("it is not zero");

impl Room {
    /// The place after the log's last entry. Unlike [`Cursor::after`], it notices a change before anything more is read.
    pub async fn cursor_at_end(&self) -> Result<Cursor, Error> {
        let end = self.end().await?;
        match self.read_sealed(&Cursor::after(end.saturating_sub(1)), Some(NonZeroU32::MIN), None).await {
            Ok(last) => Ok(last.first().map_or(Cursor::after(end), past)),
            Err(Error::Pruned { .. }) => Ok(Cursor::after(end)),
            Err(error) => Err(error),
        }
    }

    /// Checks that the log still leads through `cursor`, as far as it is kept.
    pub async fn confirm(&self, cursor: &Cursor) -> Result<(), Error> {
        match self.read_sealed(cursor, Some(NonZeroU32::MIN), None).await {
            Ok(_) | Err(Error::Pruned { .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Accepts the log as it is now, and says whether it had changed. If so, `cursor` goes back to the last entry from
    /// before the change, and in a member-only room the member enters the group anew.
    ///
    /// A hub that rewrites a room looks the same as one that was restored, so leave this decision to a person.
    pub async fn resync(&self, cursor: &mut Cursor) -> Result<bool, Error> {
        let had_lost_keys = self.resync_keys().await?;
        let place = self.place_after_change(cursor).await?;
        Ok(place.map(|place| *cursor = place).is_some() || had_lost_keys)
    }

    /// Where to go on, if the log no longer leads through `cursor`. Times never fall along a log, so it is bisected.
    pub(crate) async fn place_after_change(&self, cursor: &Cursor) -> Result<Option<Cursor>, Error> {
        match self.confirm(cursor).await {
            Err(error) if error.heads().is_some() => {}
            confirmed => return confirmed.map(|()| None),
        }
        let (mut place, mut low, mut high) = (Cursor::default(), 0, cursor.seq().min(self.end().await?));
        while low < high {
            let middle = low.midpoint(high);
            match self.read_sealed(&Cursor::after(middle), Some(PROBE), None).await {
                Ok(entries) => match entries.iter().rfind(|entry| cursor.has_passed(entry)) {
                    Some(entry) => (place, low) = (past(entry), entry.seq),
                    None => high = middle,
                },
                Err(Error::Pruned { .. }) => low = middle + 1,
                Err(error) => return Err(error),
            }
        }
        Ok(Some(place))
    }
}

fn past(entry: &Verified) -> Cursor {
    let mut cursor = Cursor::default();
    cursor.advance(entry);
    cursor
}
