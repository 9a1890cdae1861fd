//! One identity's way to any number of hubs.

use std::num::{NonZeroU32, NonZeroUsize};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{SystemTime, UNIX_EPOCH};

use reqwest::Method;
use reqwest::header::DATE;
use roomhub_protocol::message::CLOCK_WINDOW_SECONDS;
use roomhub_protocol::room::op::{Join, Paging};
use roomhub_protocol::room::outcome::{Joined, List};
use roomhub_protocol::{Did, Identity};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::http::Http;
use crate::secret::Secrets;
use crate::{Error, Origin, Room, RoomAddress, Timing, retry};

/// Acts as one identity. Clones share their connections.
#[derive(Debug, Clone)]
pub struct Client {
    pub(crate) identity: Arc<Identity>,
    pub(crate) timing: Timing,
    pub(crate) secrets: Arc<Secrets>,
    /// One for each kind of origin that has been dialled.
    pools: Arc<Mutex<Vec<Http>>>,
}

/// A room that its hub lists. The list is not signed; joining verifies the room's card.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PublicRoom {
    /// Where to join it.
    pub url: RoomAddress,
    /// Its name.
    pub name: String,
    /// What it is about.
    pub topic: Option<String>,
    /// Whatever else the hub says about it.
    #[serde(flatten)]
    pub details: Map<String, Value>,
}

impl Client {
    /// A client with the default [`Timing`].
    pub fn new(identity: Identity) -> Self {
        Self::with_timing(identity, Timing::default())
    }

    /// A client with other patience.
    pub fn with_timing(identity: Identity, timing: Timing) -> Self {
        Self { identity: Arc::new(identity), timing, secrets: Arc::default(), pools: Arc::default() }
    }

    /// Who the client is.
    pub fn did(&self) -> Did {
        self.identity.did()
    }

    /// A handle on the room at `address`. Nothing is sent yet.
    pub fn room(&self, address: RoomAddress) -> Result<Room, Error> {
        Ok(Room { http: self.http(&address.hub)?, client: self.clone(), address })
    }

    /// Joins by an invite link or a room's URL, or asks to. The link's invite replaces any in `join`.
    pub async fn join(&self, link: &str, join: Join) -> Result<(Room, Joined), Error> {
        self.enter(&self.look_up(link).await?, join).await
    }

    /// The public rooms of `hub`, newest first; with `search`, those that match it.
    pub async fn public_rooms(&self, hub: &Origin, search: Option<&str>) -> Result<Vec<PublicRoom>, Error> {
        whole_list(hub, |Paging { cursor, .. }| async move {
            let list = self.get(hub, "/rooms", &[("q", search), ("cursor", cursor.as_deref())]).await?;
            list.ok_or_else(|| Error::unexpected(hub, "it has no list of rooms"))
        })
        .await
    }

    /// The JSON at `path`, or `None` for a 404.
    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        hub: &Origin,
        path: &str,
        query: &[(&str, Option<&str>)],
    ) -> Result<Option<T>, Error> {
        let http = self.http(hub)?;
        let request = || http.request(Method::GET, path).query(query).timeout(self.timing.answer_within);
        let body = retry::persist(self.timing, || http.fetch(request())).await?;
        body.map(|body| decode(hub, &body)).transpose()
    }

    /// The error for a clock that disagrees with that of `hub`, which dates every answer.
    pub(crate) async fn clock_off(&self, hub: &Origin) -> Error {
        let theirs = async {
            let http = self.http(hub).ok()?;
            let response = http.send(http.request(Method::HEAD, "/").timeout(self.timing.answer_within)).await.ok()?;
            httpdate::parse_http_date(response.headers().get(DATE)?.to_str().ok()?).ok()
        };
        let ahead_seconds = theirs.await.map(|theirs| now() - epoch_seconds(theirs));
        // A proxy may have dated the answer by a clock of its own.
        let ahead_seconds = ahead_seconds.filter(|ahead| ahead.unsigned_abs() >= CLOCK_WINDOW_SECONDS / 2);
        Error::ClockOff { hub: hub.clone(), ahead_seconds }
    }

    pub(crate) fn http(&self, hub: &Origin) -> Result<Http, Error> {
        let mut pools = self.pools.lock().unwrap_or_else(PoisonError::into_inner);
        match pools.iter().find_map(|pool| pool.shared_with(hub)) {
            Some(http) => Ok(http),
            None => Http::new(hub.clone()).inspect(|http| pools.push(http.clone())),
        }
    }
}

/// All the items of a list that `hub` gives in parts, each as large as it allows. `part` fetches one.
pub async fn whole_list<T, E, F>(hub: &Origin, part: impl Fn(Paging) -> F) -> Result<Vec<T>, E>
where
    F: Future<Output = Result<List<T>, E>>,
    E: From<Error>,
{
    start_of_list(hub, None, part).await
}

/// The same, or with `most` only so many of its first items.
pub async fn start_of_list<T, E, F>(
    hub: &Origin,
    most: Option<NonZeroUsize>,
    part: impl Fn(Paging) -> F,
) -> Result<Vec<T>, E>
where
    F: Future<Output = Result<List<T>, E>>,
    E: From<Error>,
{
    let (mut all, mut cursor, most) = (Vec::new(), None, most.map_or(usize::MAX, usize::from));
    loop {
        let limit = NonZeroU32::new(u32::try_from(most - all.len()).unwrap_or(u32::MAX));
        let List { items, next } = part(Paging { cursor: cursor.clone(), limit }).await?;
        all.extend(items);
        let Some(next) = next.filter(|_| all.len() < most) else { return Ok(all) };
        let moved_on = next.try_into().ok().filter(|next| Some(next) != cursor.as_ref());
        cursor = Some(moved_on.ok_or_else(|| Error::unexpected(hub, "its list has no usable cursor"))?);
    }
}

/// Reads what `hub` sent.
pub(crate) fn decode<'a, T: Deserialize<'a>>(hub: &Origin, json: &'a (impl AsRef<[u8]> + ?Sized)) -> Result<T, Error> {
    serde_json::from_slice(json.as_ref()).map_err(|error| Error::unexpected(hub, format_args!("bad JSON: {error}")))
}

/// Epoch seconds.
pub(crate) fn now() -> i64 {
    epoch_seconds(SystemTime::now())
}

fn epoch_seconds(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_secs() as i64)
}
