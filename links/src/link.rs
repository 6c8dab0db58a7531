//! Finds the links that can be opened in a text.

use lazy_regex::{regex, regex_captures, regex_is_match};
use percent_encoding::percent_decode_str;
use reqwest::Url;

use crate::explorer::Page;
use crate::gist::{Gist, Part};
use crate::hosts::{Hosts, path_under};

/// Equal for two ways to write the same link.
#[derive(PartialEq)]
pub enum Link {
    Attachment { path: String, name: String },
    Gist(Gist),
    Explorer(Page),
}

/// The first `most` different links, each with the way that it was first written.
pub fn find<'a>(hosts: &Hosts, texts: &[&'a str], most: usize) -> Vec<(&'a str, Link)> {
    let mut found: Vec<(&str, Link)> = Vec::new();
    for written in texts.iter().flat_map(|text| addresses(text)) {
        if found.len() == most {
            break;
        }
        let url = Url::parse(written).or_else(|_| Url::parse(&format!("https://{written}")));
        let link = url.ok().and_then(|url| {
            attachment(hosts, &url).or_else(|| gist(hosts, &url)).or_else(|| compiler_explorer(hosts, &url))
        });
        if let Some(link) = link.filter(|link| found.iter().all(|(_, earlier)| earlier != link)) {
            found.push((written, link));
        }
    }
    found
}

/// What looks like a URL, with or without its scheme, less the Markdown and the punctuation around it.
fn addresses(text: &str) -> impl Iterator<Item = &str> {
    let address = regex!(r#"(?i-u:https?://[\w.:@-]+|[a-z0-9-]+(?:\.[a-z0-9-]+)+)/[!-~&&[^"'`<>()\[\]|\\,;*]]*"#);
    address.find_iter(text).map(move |found| {
        // A short link may itself end in an underscore.
        let is_emphasized = text[..found.start()].ends_with('_');
        found.as_str().trim_end_matches(|c| ".:!?~".contains(c) || (is_emphasized && c == '_'))
    })
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

fn attachment(hosts: &Hosts, url: &Url) -> Option<Link> {
    let path = path_under(&hosts.github_web, url)?;
    let (_, name) = regex_captures!(r"^/(?:user-attachments|[\w.-]+/[\w.-]+)/files/[0-9]+/([^/]+)$", path)?;
    let is_media = regex_is_match!(r"(?i)\.(?:png|gif|jpe?g|svg|webp|bmp|tiff?|mp4|mov|webm|mp3|wav)$", name);
    (!is_media).then(|| Link::Attachment { path: path.to_owned(), name: decoded(name) })
}

fn gist(hosts: &Hosts, url: &Url) -> Option<Link> {
    let (subdomain, folder) = (hosts.github_subdomain("gist"), format!("{}/gist", hosts.github_web));
    let bases = ["https://gist.github.com", "https://gist.githubusercontent.com", &subdomain, &folder];
    let path = bases.into_iter().find_map(|base| path_under(base, url))?;
    // The oldest gists have decimal ids. No id is as long as a revision, which tells ID/REVISION from USER/ID.
    let (_, id, revision, raw_revision, raw_name) = regex_captures!(
        r"(?x)^(?:/[\w-]+)? /([0-9a-f]{20,32}|[0-9]{1,19})
          (?:\.git|\.js|/revisions|/([0-9a-f]{40})|/raw(?:/([0-9a-f]{40}))?(?:/([^/]+))?)? /?$",
        path
    )?;
    let anchor = url.fragment().and_then(|anchor| regex_captures!(r"^file[-_](.+?)(?:-L[0-9]+)*$", anchor));
    let part = match anchor {
        _ if !raw_name.is_empty() => Part::Raw(decoded(raw_name)),
        Some((_, anchor)) => Part::Anchor(decoded(anchor)),
        None => Part::Whole,
    };
    let revision = [revision, raw_revision].into_iter().find(|revision| !revision.is_empty()).map(str::to_owned);
    Some(Link::Gist(Gist { id: id.to_owned(), revision, part }))
}

fn compiler_explorer(hosts: &Hosts, url: &Url) -> Option<Link> {
    let is_public = regex_is_match!(r"^(?:[\w-]+\.)?(?:godbolt\.org|compiler-explorer\.com)$", url.host_str()?);
    let path = path_under(&hosts.compiler_explorer, url).or(is_public.then(|| url.path()))?;
    let page = if let Some((_, id)) = regex_captures!(r"^(?:/noscript)?/z/([\w-]+)(?:/code/[0-9]+)?/?$", path) {
        Page::Short(id.to_owned())
    } else if let Some((_, state)) = regex_captures!(r"^(?:/noscript)?/clientstate/(.+)$", path) {
        Page::State(decoded(state))
    } else if path == "/" && regex_is_match!(r"^[gz](?::|%3A)", url.fragment()?) {
        Page::Layout
    } else {
        return None;
    };
    Some(Link::Explorer(page))
}
