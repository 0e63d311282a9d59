//! Runs a server from a system package on loopback, in a directory of its own.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

pub struct Daemon {
    pub port: u16,
    command: Command,
    directory: TempDir,
    child: Option<Child>,
}

impl Daemon {
    /// `http` and `server` are added to those blocks. It serves the files in its directory.
    pub fn nginx(http: &str, listen: &str, server: &str) -> Self {
        let temp_paths = ["client_body", "fastcgi", "proxy", "scgi", "uwsgi"]
            .map(|kind| format!("{kind}_temp_path temp;"));
        Self::new("nginx", &["-p", ".", "-e", "error.log", "-c", "conf"], |port| {
            let http = format!("{} access_log access.log; {http}", temp_paths.concat());
            format!(
                "daemon off; pid pid; events {{ worker_connections 4096; }} http {{ {http} server {{ listen 127.0.0.1:{port} {listen}; root .; {server} }} }}"
            )
        })
    }

    /// Its own retries are off, so that any recovery is ours.
    pub fn haproxy(upstream: u16) -> Self {
        Self::haproxy_binding("", upstream)
    }

    /// `options` are added to the `bind` line.
    pub fn haproxy_binding(options: &str, upstream: u16) -> Self {
        Self::new("haproxy", &["-db", "-f", "conf"], |port| {
            let defaults = "defaults\n mode http\n retries 0\n timeout connect 5s\n timeout client 30s\n timeout server 30s";
            format!(
                "{defaults}\nlisten front\n bind 127.0.0.1:{port} {options}\n server nginx 127.0.0.1:{upstream}\n"
            )
        })
    }

    pub fn mosquitto(allow_anonymous: bool) -> Self {
        Self::new("mosquitto", &["-c", "conf"], |port| {
            format!("listener {port} 127.0.0.1\nallow_anonymous {allow_anonymous}\nlog_dest none\n")
        })
    }

    fn new(program: &str, arguments: &[&str], config: impl FnOnce(u16) -> String) -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        // Servers that are started by root read their files as another user.
        let directory = tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(0o755))
            .tempdir()
            .unwrap();
        fs::write(directory.path().join("conf"), config(port)).unwrap();
        fs::write(directory.path().join("page"), "hello").unwrap();
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&directory).process_group(0).stdout(Stdio::null());
        command.env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap()));
        Self { port, command, directory, child: None }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn url(&self, name: &str) -> String {
        format!("http://127.0.0.1:{}/{name}", self.port)
    }

    pub async fn start(&mut self) {
        self.child = Some(self.command.spawn().expect("the server's package is not installed"));
        for _ in 0..1000 {
            if TcpStream::connect(("127.0.0.1", self.port)).is_ok() {
                return;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        panic!("{:?} did not start", self.command);
    }

    pub fn reload(&self) {
        assert!(signal("HUP", self.child.as_ref().unwrap().id().into()));
    }

    /// Kills its workers too, with no chance to finish a response.
    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            signal("KILL", -i64::from(child.id()));
            child.wait().unwrap();
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}

fn signal(name: &str, target: i64) -> bool {
    Command::new("sh").args(["-c", &format!("kill -{name} {target}")]).status().unwrap().success()
}
