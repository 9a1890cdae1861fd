//! A Prometheus server with the configuration and rules that the project ships.

use std::fs;
use std::process::{Child, Command};

use serde_json::Value;
use tempfile::TempDir;

use crate::project;
use crate::support::*;

pub(crate) struct Prometheus {
    url: String,
    process: Child,
    _port: HeldPort,
    _dir: TempDir,
}

impl Prometheus {
    /// Only the target and the pace differ from `deploy/prometheus`.
    pub(crate) async fn scraping(hub: &Hub) -> Self {
        let (dir, port) = (TempDir::new().unwrap(), HeldPort::any());
        let shipped = fs::read_to_string(project("deploy/prometheus/prometheus.yml")).unwrap();
        let target = hub.admin.url.trim_start_matches("http://");
        let config = shipped.replace("hub:8472", target).replace("15s", "1s");
        assert!(config.contains(target), "{config}");
        fs::write(dir.path().join("prometheus.yml"), config).unwrap();
        fs::copy(project("deploy/prometheus/alerts.yml"), dir.path().join("alerts.yml")).unwrap();

        let process = Command::new("prometheus")
            .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=warn"])
            .arg(format!("--web.listen-address={}", port.address()))
            .current_dir(&dir)
            .spawn()
            .expect("`prometheus` is on the PATH");
        let prometheus = Self { url: format!("http://{}", port.address()), process, _port: port, _dir: dir };
        let is_ready = async || {
            let response = client().get(format!("{}/-/ready", prometheus.url)).send().await;
            response.is_ok_and(|response| response.status().is_success())
        };
        eventually("Prometheus to be ready", is_ready).await;
        prometheus
    }

    /// Whether `query` gives a number. A quantile of nothing is NaN, which a panel shows as no data.
    pub(crate) async fn has_data(&self, query: &str) -> bool {
        let reply = fetch(client().get(format!("{}/api/v1/query", self.url)).query(&[("query", query)])).await;
        assert_eq!(reply.status, 200, "{query}: {}", reply.body);
        let is_number = |series: &Value| text(&series["value"][1]).parse().is_ok_and(f64::is_finite);
        reply.json(200)["data"]["result"].as_array().unwrap().iter().any(is_number)
    }

    pub(crate) async fn rules(&self) -> Vec<Value> {
        let reply = get(&format!("{}/api/v1/rules", self.url)).await.json(200);
        let groups = reply["data"]["groups"].as_array().unwrap();
        let rules: Vec<_> = groups.iter().flat_map(|group| group["rules"].as_array().unwrap().clone()).collect();
        assert!(!rules.is_empty(), "{reply}");
        rules
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
