//! `bisectrix serve`: the service, its private database and its built-in workers.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bisectrix_engine::refuse;
use bisectrix_links::Hosts;
use bisectrix_protocol::api::Role;
use bisectrix_server::db::{self, tokens};
use bisectrix_server::postgres::OLDEST_MAJOR;
use bisectrix_server::{GithubCredentials, GithubSettings, Settings, Store};
use futures::future::try_join_all;
use tokio::net::TcpListener;
use tokio::process::Command;
use tokio_util::sync::CancellationToken;

use super::database::Database;
use super::{Interrupts, start_logging};
use crate::arguments::Serve;
use crate::home::{Home, setting};
use crate::job_file::read_text;
use crate::{FOUND, text};

/// All that a built-in worker keeps of the server's environment: how to find programs, folders and packages.
const INHERITED: [&str; 17] = [
    "PATH",
    "HOME",
    "XDG_",
    "TMPDIR",
    "SSL_CERT_",
    "GIT_SSL_",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PIP_",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "RUST_LOG",
    "BISECTRIX_HOME",
    "BISECTRIX_CACHE_SIZE",
];

pub async fn serve(options: Serve) -> Result<u8> {
    start_logging(&options.logging);
    let home = Home::find()?;
    let listener = TcpListener::bind(options.listen).await;
    let listener = listener
        .with_context(|| format!("cannot listen on {}; choose another address with --listen", options.listen))?;
    let database = Database::find(&home, OLDEST_MAJOR).await?;
    let served = serve_from(&database.url, options, home, listener).await;
    database.close().await;
    served.map(|()| FOUND)
}

async fn serve_from(database: &str, options: Serve, home: Home, listener: TcpListener) -> Result<()> {
    let pool = db::open(database).await?;
    let place = setting("BISECTRIX_STORE").unwrap_or_else(|| home.data.join("builds").to_string_lossy().into_owned());
    let store = Store::open(&place).await?;
    let mut address: SocketAddr = listener.local_addr()?;
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let own_url = format!("http://{address}");
    let given = setting("BISECTRIX_ADMIN_TOKEN");
    let admin = given.clone().unwrap_or_else(tokens::new_secret);
    if tokens::add_first_admin(&pool, &admin, given.is_some()).await? && given.is_none() {
        text::print(&format!("The admin token, shown only this once: {admin}"))?;
    }
    let own_token = tokens::create(&pool, Role::Worker, "built-in workers", true).await?;
    let settings = settings(&options, home, &own_url)?;

    let (mut interrupts, stop_workers, stop_server) =
        (Interrupts::new()?, CancellationToken::new(), CancellationToken::new());
    let secret = own_token.token.as_deref().unwrap_or_default();
    // The workers stop first, while there is still a server to hand their tasks back to.
    let workers = async {
        let workers = try_join_all(
            (1..=options.workers).map(|number| keep_worker(number, &options, &own_url, secret, &stop_workers)),
        );
        let interrupted = async {
            interrupts.next().await;
            stop_workers.cancel();
            Ok(())
        };
        let ended = tokio::try_join!(workers, interrupted);
        stop_server.cancel();
        ended
    };
    tracing::info!("listening on {own_url}");
    let served = tokio::try_join!(
        bisectrix_server::serve(settings, pool.clone(), store, listener, stop_server.clone()),
        workers
    );
    let _ = tokens::revoke(&pool, own_token.id).await;
    let _ = tokio::time::timeout(Duration::from_secs(2), pool.close()).await;
    served.map(drop)
}

fn settings(options: &Serve, home: Home, own_url: &str) -> Result<Settings> {
    Ok(Settings {
        url: options.public_url.as_deref().unwrap_or(own_url).trim_end_matches('/').to_owned(),
        public: options.public,
        store_bytes: options.store_size.as_u64(),
        log_life: options.keep_logs,
        lease: options.lease,
        active_jobs_per_user: options.active_jobs.into(),
        watches_per_user: options.watches.into(),
        requests_per_second: options.rate,
        tasks_per_job: options.tasks_per_job.get(),
        packages: setting("BISECTRIX_PACKAGES")
            .map(|names| names.split(',').map(|name| name.trim().to_owned()).collect()),
        github: github_settings()?,
        // Anyone who may send a report could read through a token, so links are opened without one.
        links: Hosts { github_token: None, ..Hosts::from_env() },
        catalog: Box::new(move || home.catalog()),
    })
}

fn github_settings() -> Result<GithubSettings> {
    let own = |name: &str| setting(&format!("BISECTRIX_GITHUB_{name}"));
    let app = match (own("APP_ID").map(|id| id.parse()), own("PRIVATE_KEY_FILE")) {
        (Some(Ok(id)), Some(file)) => Some((id, read_text(Path::new(&file))?)),
        (None, None) => None,
        _ => refuse!(
            "a GitHub App needs both BISECTRIX_GITHUB_APP_ID, its number, and BISECTRIX_GITHUB_PRIVATE_KEY_FILE"
        ),
    };
    let Hosts { github_api: api_url, github_web: web_url, .. } = Hosts::from_env();
    Ok(GithubSettings {
        api_url,
        web_url,
        allow: own("ALLOW").unwrap_or_default().split(',').map(str::to_owned).collect(),
        credentials: GithubCredentials {
            app,
            token: own("TOKEN"),
            webhook_secret: own("WEBHOOK_SECRET"),
            sign_in: own("CLIENT_ID").zip(own("CLIENT_SECRET")),
        },
    })
}

/// Runs one built-in worker, and starts it again if it dies.
async fn keep_worker(number: usize, options: &Serve, url: &str, token: &str, stop: &CancellationToken) -> Result<()> {
    let inherited = |name: &str| {
        INHERITED
            .iter()
            .any(|kept| if kept.ends_with('_') { name.starts_with(kept) } else { name.eq_ignore_ascii_case(kept) })
    };
    let program = std::env::current_exe()?;
    // A proxy could not reach this server's own address, and must not see the token.
    let own_host = reqwest::Url::parse(url)?.host_str().unwrap_or_default().replace(['[', ']'], "");
    let direct = match setting("NO_PROXY").or_else(|| setting("no_proxy")) {
        Some(all) if all == "*" => all,
        Some(hosts) => format!("{hosts},{own_host}"),
        None => own_host,
    };
    for start in 0.. {
        let mut command = Command::new(&program);
        command.args(["worker", "--tied-to-parent", "--server", url, "--name", &format!("built-in {number}")]);
        // One worker has all the GPUs, and takes a run for each.
        command.args((number > 1).then_some("--gpus=none")).args(options.no_sandbox.then_some("--no-sandbox"));
        command.args(options.logging.log_json.then_some("--log-json"));
        command.env_clear().envs(std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(inherited)));
        command.envs([("BISECTRIX_TOKEN", token), ("NO_PROXY", &direct), ("no_proxy", &direct)]);
        let mut child =
            command.stdin(Stdio::piped()).process_group(0).spawn().context("cannot start a built-in worker")?;
        let lifeline = child.stdin.take();
        let Some(status) = stop.run_until_cancelled(child.wait()).await.transpose()? else {
            drop(lifeline);
            let _ = tokio::time::timeout(Duration::from_secs(10), child.wait()).await;
            break;
        };
        if start == 0 && status.code().is_some_and(|code| code >= 2) {
            bail!("the built-in worker cannot start; mend the cause above, or pass --workers 0");
        }
        tracing::warn!("a built-in worker ended with {status}, and will be started again");
        if stop.run_until_cancelled(tokio::time::sleep(Duration::from_secs(1))).await.is_none() {
            break;
        }
    }
    Ok(())
}
