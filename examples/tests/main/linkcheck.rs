use crate::support::Example;

#[test]
fn retries_see_through_flakiness_and_leave_the_two_bad_links() {
    let linkcheck = Example::new(env!("CARGO_BIN_EXE_linkcheck"));
    let finished = linkcheck.run("--set summary.strict=true", 1);
    assert_eq!(finished.says("2 of 72 links are bad").node("probe")["state"], "succeeded");
    // `busy` fails twice, `down` four times, and `limited`, `slow` and `dropped` once each.
    assert!(finished.node("probe")["attempts"].as_u64().unwrap() >= 72 + 8);

    let table = linkcheck.take("links.csv").unwrap();
    let bad: Vec<&str> = table.lines().skip(1).filter(|row| !row.contains(",ok,")).collect();
    assert_eq!(bad.len(), 2, "{table}");
    assert!(bad[0].contains("/guide/removed,broken,404 Not Found,"));
    assert!(bad[1].contains("/status/down,unreachable,the server answered 500"));
}

/// Against a real limiter: nginx with `limit_req`.
#[cfg(feature = "external")]
mod nginx {
    use std::process::Command;

    use crate::server::{Server, free_port};
    use crate::support::Example;

    const PAGES: usize = 20;

    /// Checks a site under that limit, finds all its links good, and gives the number of 429s.
    fn refusals(per_second: u32, burst: u32) -> usize {
        let linkcheck = Example::new(env!("CARGO_BIN_EXE_linkcheck"));
        let port = free_port();
        let links = (0..PAGES).map(|page| format!("<a href={page}.html></a>"));
        linkcheck.write("site/index.html", links.collect::<String>());
        (0..PAGES).for_each(|page| linkcheck.write(&format!("site/{page}.html"), ""));
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let folders = folders.map(|name| format!("{name}_temp_path temp;")).concat();
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
            http {{
                {folders} access_log off; default_type text/html;
                limit_req_zone $binary_remote_addr zone=all:1m rate={per_second}r/s;
                server {{
                    listen 127.0.0.1:{port}; root site;
                    limit_req zone=all burst={burst} nodelay; limit_req_status 429;
                }}
            }}"
        );
        linkcheck.write("nginx.conf", config);
        let mut nginx = Command::new(std::env::var_os("NGINX").unwrap_or("nginx".into()));
        nginx.args(["-c", "nginx.conf", "-e", "error.log", "-p"]).arg(linkcheck.folder.path());
        let _nginx = Server::start(&mut nginx, port, |_| true);

        let args = format!("--set summary.strict=true --set home.url=http://127.0.0.1:{port}/");
        let finished = linkcheck.run(&args, 0);
        assert_eq!(finished.says("0 of 20 links are bad").node("visit")["items"]["failed"], 0);
        linkcheck.take("error.log").unwrap().matches("limiting requests").count()
    }

    /// The burst is what may be under way at once, so no delay in this test can overfill it.
    #[test]
    fn a_host_that_allows_our_rate_never_refuses() {
        assert_eq!(refusals(20, 5), 0);
    }

    #[test]
    fn a_stricter_host_slows_the_check_and_loses_no_link() {
        assert!(refusals(4, 1) > 0);
    }
}
