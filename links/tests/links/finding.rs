use bisectrix_links::{Hosts, open};

use crate::stand_in::{StandIn, World};

#[tokio::test]
async fn links_come_in_order_once_each_as_they_were_written() {
    let world = World::start().await;
    let file = world.attach("a.c", "x");
    let body = format!(
        "See:https://godbolt.org/z/one. Or [this](https://cuda.godbolt.org/z/two_), <{file}>,\r\n\
         _https://compiler-explorer.com/z/three_ and **godbolt.org/z/four**"
    );
    let comment = format!("http://www.godbolt.org/z/one/ [{file}]({file}) <a href=\"https://godbolt.org/z/five\">。");
    let opened = open(&world.hosts, &[&body, &comment]).await;
    assert_eq!(
        opened.iter().map(|linked| linked.link.as_str()).collect::<Vec<_>>(),
        [
            "https://godbolt.org/z/one",
            "https://cuda.godbolt.org/z/two_",
            &file,
            "https://compiler-explorer.com/z/three",
            "godbolt.org/z/four",
            "https://godbolt.org/z/five"
        ]
    );
    assert_eq!(world.explorer.asked().len(), 5);
}

#[tokio::test]
async fn other_links_are_never_requested() {
    let (world, other) = (World::start().await, StandIn::start().await);
    let (web, elsewhere) = (&world.web.url, &other.url);
    let text = format!(
        "{elsewhere}/user-attachments/files/1/a.c {elsewhere}/z/abc {elsewhere}/gist/123 {elsewhere}/godbolt.org/z/abc
         http://godbolt.org@{}/z/abc ![shot]({web}/user-attachments/assets/0a-1b) {web}/o/r/files/1/shot.PNG
         {web}/o/r/pull/1/files {web}/o/r/blob/main/files/1/a.c {web}/gist/someone {}/",
        elsewhere.trim_start_matches("http://"),
        world.explorer.url,
    );
    assert_eq!(world.open(&text).await, []);
    assert!([&other, &world.web, &world.api, &world.explorer].iter().all(|host| host.asked().is_empty()));
}

fn hosts(settings: &[(&str, &str)]) -> Hosts {
    Hosts::from_settings(|name| settings.iter().find(|(key, _)| *key == name).map(|(_, value)| value.to_string()))
}

#[test]
fn settings_give_the_hosts() {
    let public = hosts(&[("BISECTRIX_GITHUB_TOKEN", " "), ("GITHUB_TOKEN", "second\n")]);
    assert_eq!(
        [public.github_api, public.github_web, public.compiler_explorer, public.github_token.unwrap()],
        ["https://api.github.com", "https://github.com", "https://godbolt.org", "second"]
    );
    assert_eq!(hosts(&[("BISECTRIX_GITHUB_TOKEN", "a"), ("GITHUB_TOKEN", "b")]).github_token.unwrap(), "a");
    for api in ["https://git.example/api/v3/", "https://api.git.example"] {
        assert_eq!(hosts(&[("BISECTRIX_GITHUB_API_URL", api)]).github_web, "https://git.example");
    }
}

/// This only compares text.
#[test]
fn file_hosts_are_allowed_by_scheme_host_and_port() {
    let hosts = hosts(&[("BISECTRIX_GITHUB_API_URL", "https://git.example/api/v3")]);
    for url in ["https://objects.githubusercontent.com/a?b", "https://media.git.example/a", "https://git.example:443/a"]
    {
        assert!(hosts.allows(url), "{url}");
    }
    for url in ["http://git.example/a", "https://git.example:8443/a", "https://pages.git.example/", "data:,a", "a"] {
        assert!(!hosts.allows(url), "{url}");
    }
}
