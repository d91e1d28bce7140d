//! The console, in Chromium and as plain HTTP.

mod browser;
mod guards;

use std::fmt::Write;

use jiff::{SignedDuration, Timestamp};

use crate::support::{Process, Site, free_port};

const MARKUP: &str = r#"<img src=x onerror="document.title='ran'"></a><script>document.title='ran'</script>"#;
const ENGINEER: &str = "engineer-4f1c9a7e5b2d8c6031f7a9e4";
const VISITOR: &str = "visitor-93b7d1e5c8a2f6047e3b1d9c";

/// The visitor sees only the line, and not its audit log.
fn site(server: &str, more: &str) -> (Site, String) {
    let model = format!(
        r#"timezone = "UTC"
        [assets.LINE]
        name = "Line 1"
        [assets."P/1&<b>"]
        parent = "LINE"
        name = '''{MARKUP}'''
        description = '''{MARKUP}'''
        documents = ["note.md"]
        tags.vibration = {{ node = 'ns=2;i=1', unit = "<i>mm/s", range = [0, 25], limits = {{ high = 4.5 }} }}
        tags.status = {{ node = 'ns=2;i=2', kind = "state", states = {{ 1 = "running", 2 = "<u>fault" }}, abnormal = [2] }}
        [assets.SECRET]
        name = "Recipe kitchen"
        tags.dose = {{ node = 'ns=2;i=3', limits.high = 1 }}"#
    );
    let port = free_port();
    let site = Site::new(
        &model,
        &format!(
            "[servers.line2]\n{server}\n[http]\nlisten = '127.0.0.1:{port}'\n\
             [auth.tokens]\nengineer = 'engineer.token'\nvisitor = 'visitor.token'\n\
             [[access]]\nagent = 'token:engineer'\nassets = ['*']\ntools = ['*', 'audit']\n\
             [[access]]\nagent = 'token:visitor'\nassets = ['LINE']\ntools = ['*']\n{more}"
        ),
    );
    site.write("tag-models/note.md", MARKUP);
    site.write("engineer.token", ENGINEER);
    site.write("visitor.token", VISITOR);
    (site, format!("http://127.0.0.1:{port}"))
}

/// With six hours of history, in which both assets pass a limit and the pump trips.
fn start(site: &Site) -> Process {
    let (now, mut rows) = (Timestamp::now(), String::new());
    for ago in (30..360).rev().step_by(10) {
        let time = format!("{:.0}", now - SignedDuration::from_mins(ago));
        let (vibration, status) = if (120..180).contains(&ago) { (6.25, 2) } else { (2.0, 1) };
        writeln!(rows, "{time},P/1&<b>,vibration,{vibration},good\n{time},P/1&<b>,status,{status},good")
            .unwrap();
        writeln!(rows, "{time},SECRET,dose,{vibration},good").unwrap();
    }
    site.import(&rows);
    site.start()
}
