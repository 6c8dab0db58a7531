//! Opens all of a report's links, within one job's limits.

use std::time::Duration;

use bisectrix_reader::Linked;
use futures::future::join_all;

use crate::failure::Failure;
use crate::files::{Files, Room};
use crate::http::Http;
use crate::link::{self, Link};
use crate::{Hosts, attachment, explorer, gist};

pub const MOST_LINKS: usize = 8;
const TIME_FOR_ALL: Duration = Duration::from_secs(30);

enum Fetched {
    Attachment { name: String, bytes: Vec<u8> },
    Files { files: Files, commands: Vec<String> },
}

/// One entry for each different link, in the order of the texts. An entry has files or an error, never both.
/// The link after the first [`MOST_LINKS`] gets an error that says so, and later ones get no entry.
pub async fn open(hosts: &Hosts, texts: &[&str]) -> Vec<Linked> {
    open_within(hosts, texts, TIME_FOR_ALL).await
}

/// [`open`], with another limit on the time for the requests.
pub async fn open_within(hosts: &Hosts, texts: &[&str], time: Duration) -> Vec<Linked> {
    let mut links = link::find(hosts, texts, MOST_LINKS + 1);
    if links.is_empty() {
        return Vec::new();
    }
    let surplus = links.split_off(links.len().min(MOST_LINKS));
    let http = match Http::new(hosts) {
        Ok(http) => http,
        Err(failure) => return links.iter().map(|(written, _)| failed(written, &failure)).collect(),
    };
    let fetched = join_all(links.iter().map(|(_, link)| tokio::time::timeout(time, fetch(&http, link)))).await;

    // The room is shared out in the order of the texts, so that the result does not depend on which link was quickest.
    let mut room = Room::WHOLE;
    let mut opened = Vec::new();
    for ((written, _), fetched) in links.iter().zip(fetched) {
        let fetched = fetched.unwrap_or(Err(Failure::Late(time)));
        let admitted = tokio::task::spawn_blocking(move || admit(fetched?, room)).await;
        opened.push(match admitted.unwrap_or(Err(Failure::Other("it could not be unpacked"))) {
            Ok((linked, left)) => {
                room = left;
                Linked { link: (*written).to_owned(), ..linked }
            }
            Err(failure) => failed(written, failure),
        });
    }
    let too_many = format!("only the first {MOST_LINKS} links are opened");
    opened.extend(surplus.iter().map(|(written, _)| failed(written, &too_many)));
    opened
}

async fn fetch(http: &Http<'_>, link: &Link) -> Result<Fetched, Failure> {
    Ok(match link {
        Link::Attachment { path, name } => {
            Fetched::Attachment { name: name.clone(), bytes: attachment::download(http, path).await? }
        }
        Link::Gist(gist) => Fetched::Files { files: gist::fetch(http, gist).await?, commands: Vec::new() },
        Link::Explorer(page) => {
            let (files, commands) = explorer::fetch(http, page).await?;
            Fetched::Files { files, commands }
        }
    })
}

/// With the room that is left afterwards.
fn admit(fetched: Fetched, room: Room) -> Result<(Linked, Room), Failure> {
    let mut admitted = Files::within(room);
    let commands = match fetched {
        Fetched::Attachment { name, bytes } => {
            attachment::unpack(&name, bytes, &mut admitted)?;
            Vec::new()
        }
        Fetched::Files { files, commands } => {
            files.by_name.into_iter().try_for_each(|(name, bytes)| admitted.add(name, bytes))?;
            commands
        }
    };
    let left = admitted.room;
    Ok((Linked { files: admitted.into_contents()?, commands, ..Linked::default() }, left))
}

fn failed(link: &str, cause: impl ToString) -> Linked {
    Linked { link: link.to_owned(), error: Some(cause.to_string()), ..Linked::default() }
}
