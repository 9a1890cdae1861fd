//! Finds the admin API and its token: as given, or as the hub left them in its data directory.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail, ensure};
use clap::Args;
use roomhub_client::Origin;

use super::api::Api;
use crate::cli::home::ignoring;
use crate::config::{ADMIN_TOKEN_FILE, ADMIN_URL_FILE, DEFAULT_DATA_DIR};

#[derive(Args)]
#[command(next_help_heading = "Reaching the hub")]
pub(super) struct Access {
    /// The admin API's address [default: the one in the data directory]
    #[arg(long, global = true, value_name = "URL", env = "ROOMHUB_ADMIN_URL")]
    admin_url: Option<Origin>,
    /// The admin token. The variable keeps it out of the process list [default: the one in the data directory]
    #[arg(long, global = true, value_name = "TOKEN", env = "ROOMHUB_ADMIN_TOKEN", hide_env_values = true)]
    admin_token: Option<String>,
    /// The hub's data directory
    #[arg(long, global = true, value_name = "DIR", env = "ROOMHUB_DATA_DIR", default_value = DEFAULT_DATA_DIR)]
    data_dir: PathBuf,
}

impl Access {
    /// For the calls that need no token.
    pub(super) fn connect_anonymously(&self) -> Result<Api> {
        Api::new(self.origin()?, None)
    }

    fn origin(&self) -> Result<Origin> {
        let dir = self.data_dir.display();
        match &self.admin_url {
            Some(origin) => Ok(origin.clone()),
            None => self.stored_origin()?.with_context(|| {
                format!(
                    "no hub has run with the data directory {dir}; start one with `roomhub serve`, \
                     give its --data-dir, or set ROOMHUB_ADMIN_URL and ROOMHUB_ADMIN_TOKEN"
                )
            }),
        }
    }

    pub(super) fn connect(&self) -> Result<Api> {
        let (dir, origin) = (self.data_dir.display(), self.origin()?);
        if let Some(token) = self.admin_token.as_deref().map(str::trim).filter(|token| !token.is_empty()) {
            return Api::new(origin, Some(token));
        }

        let Some(token) = self.stored(ADMIN_TOKEN_FILE)? else {
            bail!("there is no admin token in {dir}; set ROOMHUB_ADMIN_TOKEN, or give the hub's --data-dir");
        };
        ensure!(
            origin.is_loopback() || self.stored_origin()?.as_ref() == Some(&origin),
            "the token in {dir} is not for {origin} and was not sent; set ROOMHUB_ADMIN_TOKEN to that hub's"
        );
        Api::new(origin, Some(&token))
    }

    fn stored_origin(&self) -> Result<Option<Origin>> {
        let parsed = self.stored(ADMIN_URL_FILE)?.map(|url| url.parse()).transpose();
        parsed.with_context(|| format!("{} is damaged", self.data_dir.join(ADMIN_URL_FILE).display()))
    }

    fn stored(&self, file: &str) -> Result<Option<String>> {
        let path = self.data_dir.join(file);
        let text = ignoring(ErrorKind::NotFound, fs::read_to_string(&path));
        Ok(text.with_context(|| format!("cannot read {}", path.display()))?.map(|text| text.trim().into()))
    }
}
