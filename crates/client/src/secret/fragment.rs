//! The part of a link after its `#`, which no browser or client sends to the hub.

use std::fmt;

use roomhub_protocol::room::mls::FRAGMENT;
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::{Did, Reason, Refusal};

use crate::Error;
use crate::address::as_written;

const WHOLE: &str = "the whole link, with all that follows its #; ask for it again if it was cut short";

/// What a link says about a member-only room: `member-only`, then `.<founder>`, then `.<room>.<secret>` for an invite.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Fragment {
    pub(crate) founder: Option<Did>,
    /// The room, and the seed of the invite's key.
    pub(crate) invite: Option<(Did, Hash)>,
}

impl Fragment {
    /// The fragment of `link`, if it has one of this kind. One that is cut short is an error, never a plain link.
    pub(crate) fn of(link: &str) -> Result<Option<Self>, Error> {
        let link = as_written(link);
        let fragment = link.split_once('#').map_or("", |(_, fragment)| fragment);
        let mut parts = fragment.trim_end_matches(['/', '.']).split('.');
        match parts.next().unwrap_or_default().to_ascii_lowercase() {
            word if word == FRAGMENT => {}
            word if word.contains(FRAGMENT) || (!word.is_empty() && FRAGMENT.starts_with(&word)) => {
                return Err(Error::BadAddress(WHOLE));
            }
            _ => return Ok(None),
        }
        let did = |id: &str| Did::from_room_id(id).map_err(|_| Error::BadAddress(WHOLE));
        let (founder, invite) = match parts.collect::<Vec<_>>()[..] {
            [] => (None, None),
            [founder] => (Some(did(founder)?), None),
            [founder, room, secret] => {
                let secret = Hash::try_from(secret.to_owned()).map_err(|_| Error::BadAddress(WHOLE))?;
                (Some(did(founder)?), Some((did(room)?, secret)))
            }
            _ => return Err(Error::BadAddress(WHOLE)),
        };
        Ok(Some(Self { founder, invite }))
    }
}

/// Refuses `text`, which a hub is about to read, if it holds the secret of an invite.
pub(crate) fn keep_invites_out_of(text: &str) -> Result<(), Refusal> {
    let holds_secret = |rest: &str| {
        let end = rest.find(|each: char| !each.is_ascii_alphanumeric() && each != '.').unwrap_or(rest.len());
        matches!(Fragment::of(&format!("#{FRAGMENT}{}", &rest[..end])), Ok(Some(Fragment { invite: Some(_), .. })))
    };
    if text.split(FRAGMENT).skip(1).any(holds_secret) {
        let detail = "the text holds an invite to a member-only room, which this room's hub could read and use; \
            send it in a member-only room, or by a way that has no hub";
        return Err(Refusal::new(Reason::PlaintextRefused, detail));
    }
    Ok(())
}

impl fmt::Display for Fragment {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "#{FRAGMENT}")?;
        self.founder.iter().try_for_each(|founder| write!(formatter, ".{}", founder.room_id()))?;
        self.invite.iter().try_for_each(|(room, secret)| write!(formatter, ".{}.{secret}", room.room_id()))
    }
}

impl fmt::Debug for Fragment {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Fragment").field("founder", &self.founder).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use roomhub_protocol::Identity;

    use super::*;

    #[test]
    fn a_fragment_is_read_whole_or_refused() {
        let [founder, room] = [(); 2].map(|()| Identity::generate().did());
        let fragment = Fragment { founder: Some(founder), invite: Some((room, Hash::of("secret"))) };
        let link = format!("https://hub.example/i/abc{fragment}");
        let wrapped = format!("{}\r\n{}", &link[..76], &link[76..]);
        for pasted in [format!(" {link}.\r\n"), format!("<{link}>"), link.replace('#', "%23"), wrapped] {
            assert_eq!(Fragment::of(&pasted).unwrap(), Some(fragment), "{pasted}");
        }
        assert!(Fragment::of("https://hub.example/i/abc#member-only]").is_err());
        for cut in [1, 64, 70, 120, 165] {
            assert_matches!(Fragment::of(&link[..link.len() - cut]), Err(Error::BadAddress(_)), "{cut}");
        }
        assert_eq!(Fragment::of("`https://hub.example/i/abc#Member-Only`").unwrap(), Some(Fragment::default()));
        assert_eq!(Fragment::of("https://hub.example/i/abc#top").unwrap(), None);
    }
}
