//! The service's database, and `bisectrix database`.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bisectrix_engine::refuse;
use bisectrix_server::db::connection;
use bisectrix_server::postgres::{self, OLDEST_MAJOR, PrivatePostgres};
use tokio::process::Command;

use crate::home::{Home, setting};
use crate::{FOUND, arguments};

pub struct Database {
    pub url: String,
    private: Option<PrivatePostgres>,
}

impl Database {
    /// The one in `DATABASE_URL`, or else the private one, started if it is not running. A new private one has at
    /// least the major version `oldest`.
    pub async fn find(home: &Home, oldest: u32) -> Result<Self> {
        if let Some(url) = setting("DATABASE_URL") {
            return Ok(Database { url, private: None });
        }
        let private = PrivatePostgres::start_with(oldest..=u32::MAX, &home.postgres(), &home.tools()).await?;
        Ok(Database { url: private.url.clone(), private: Some(private) })
    }

    pub async fn close(self) {
        if let Some(private) = self.private {
            private.stop().await;
        }
    }

    /// The program has the server's `major` version. An older one refuses the server, and a newer one writes files
    /// and statements that the server's own cannot take.
    async fn run(&self, home: &Home, program: &str, major: u32, options: &[&str], file: &Path) -> Result<()> {
        let programs = postgres::programs(program, major..=major, &home.tools()).await?;
        // A password in the arguments would show in the list of processes.
        let mut url = reqwest::Url::parse(&self.url).context("DATABASE_URL is not a URL")?;
        let password = url
            .password()
            .map(|password| percent_encoding::percent_decode_str(password).decode_utf8_lossy().into_owned());
        let _ = url.set_password(None);
        let mut command = Command::new(programs.join(program));
        command.envs(password.map(|password| ("PGPASSWORD", password))).args(["--no-owner", "--dbname", url.as_str()]);
        let status =
            command.args(options).arg(file).status().await.with_context(|| format!("cannot start {program}"))?;
        ensure!(status.success(), "{program} failed; its own message is above");
        Ok(())
    }
}

pub async fn database(action: arguments::Database) -> Result<u8> {
    let home = Home::find()?;
    let oldest = match &action {
        arguments::Database::Backup { .. } if setting("DATABASE_URL").is_none() && !home.postgres().exists() => {
            refuse!(
                "there is no database in {}; set BISECTRIX_HOME or DATABASE_URL as the server has them",
                home.data.display()
            )
        }
        arguments::Database::Backup { .. } => OLDEST_MAJOR,
        arguments::Database::Restore { file } if !file.is_file() => refuse!("there is no file {}", file.display()),
        arguments::Database::Restore { file } => oldest_to_read(file)?,
    };
    let database = Database::find(&home, oldest).await?;
    let done = match &action {
        arguments::Database::Backup { file } => back_up(&database, &home, file).await,
        arguments::Database::Restore { file } => {
            restore(&database, &home, file, oldest).await.context("nothing was restored")
        }
    };
    database.close().await;
    done.map(|()| FOUND)
}

/// The oldest major version of Postgres that reads a backup, by the version of the format in its header.
fn oldest_to_read(file: &Path) -> Result<u32> {
    let mut header = Vec::new();
    let read = File::open(file).and_then(|open| open.take(7).read_to_end(&mut header));
    read.with_context(|| format!("cannot read {}", file.display()))?;
    Ok(match header.strip_prefix(b"PGDMP") {
        Some([1, 15]) => 16,
        Some([1, 16..=u8::MAX]) => 17,
        _ => OLDEST_MAJOR,
    })
}

async fn restore(database: &Database, home: &Home, file: &Path, oldest: u32) -> Result<()> {
    let connection::Description { major, is_empty } = connection::describe(&database.url).await?;
    ensure!(is_empty, "the database must be empty, so use a new BISECTRIX_HOME or a new database");
    ensure!(
        major >= oldest,
        "this backup needs Postgres {oldest} or later, and the database has {major}; \
         use a new BISECTRIX_HOME, or a newer server in DATABASE_URL"
    );
    database.run(home, "pg_restore", major, &["--single-transaction", "--"], file).await
}

/// An earlier backup of the same name is replaced only by a whole one.
async fn back_up(database: &Database, home: &Home, file: &Path) -> Result<()> {
    let folder = std::path::absolute(file)?.parent().map(Path::to_owned).unwrap_or_default();
    let partial =
        tempfile::NamedTempFile::new_in(&folder).with_context(|| format!("cannot write in {}", folder.display()))?;
    let major = connection::describe(&database.url).await?.major;
    database.run(home, "pg_dump", major, &["--format=custom", "--file"], partial.path()).await?;
    partial.persist(file)?;
    Ok(())
}
