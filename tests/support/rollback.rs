//! Takes a hub back to an earlier state, as its operator would.

use super::{Hub, roomhub};

impl Hub {
    /// Runs one of the commands that work on the hub's store, and gives what it prints.
    pub(crate) fn maintain(&self, arguments: &[&str]) -> String {
        let mut command = roomhub();
        if let Some(url) = self.store.url() {
            command.env("ROOMHUB_DATABASE_URL", url.as_str());
            command.env("ROOMHUB_MASTER_KEY", self.secret("ROOMHUB_MASTER_KEY", "master-key"));
        }
        let output = command.args(arguments).current_dir(self.dir()).output().unwrap();
        assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    pub(crate) fn back_up(&self) {
        self.maintain(&["backup", "--force", "earlier.backup"]);
    }

    /// Ends the hub, loses its store, and restores the last backup with `flags`.
    pub(crate) async fn restore_with(&mut self, flags: &[&str]) {
        self.kill().await;
        match &*self.store {
            super::Store::Postgres { schema, .. } => {
                self.store.execute(&format!("DROP SCHEMA {schema} CASCADE; CREATE SCHEMA {schema}")).await;
            }
            super::Store::Sqlite { file } => {
                for ending in ["db", "db-wal", "db-shm"] {
                    std::fs::remove_file(file.with_extension(ending)).ok();
                }
            }
        }
        self.maintain(&[&["restore", "earlier.backup"], flags].concat());
    }

    /// The same, and starts it again at its old address.
    pub(crate) async fn roll_back(&mut self) {
        self.restore_with(&[]).await;
        self.run().await;
    }
}
