//! The service's database, and `bisectrix database`.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use bisectrix_engine::refuse;
use bisectrix_server::postgres::{self, PrivatePostgres};
use tokio::process::Command;

use crate::home::{Home, setting};
use crate::{FOUND, arguments};

pub struct Database {
    pub url: String,
    private: Option<PrivatePostgres>,
}

impl Database {
    /// The one in `DATABASE_URL`, or else the private one, started if it is not running.
    pub async fn find(home: &Home) -> Result<Self> {
        if let Some(url) = setting("DATABASE_URL") {
            return Ok(Database { url, private: None });
        }
        let private = PrivatePostgres::start(&home.postgres(), &home.tools()).await?;
        Ok(Database { url: private.url.clone(), private: Some(private) })
    }

    pub async fn close(self) {
        if let Some(private) = self.private {
            private.stop().await;
        }
    }

    async fn run(&self, home: &Home, program: &str, options: &[&str], file: &Path) -> Result<()> {
        let programs = match &self.private {
            Some(private) => private.programs.clone(),
            None => postgres::programs(None, &home.tools()).await?,
        };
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
    match &action {
        arguments::Database::Backup { .. } if setting("DATABASE_URL").is_none() && !home.postgres().exists() => {
            refuse!(
                "there is no database in {}; set BISECTRIX_HOME or DATABASE_URL as the server has them",
                home.data.display()
            )
        }
        arguments::Database::Restore { file } if !file.is_file() => refuse!("there is no file {}", file.display()),
        _ => {}
    }
    let database = Database::find(&home).await?;
    let done = match &action {
        arguments::Database::Backup { file } => back_up(&database, &home, file).await,
        arguments::Database::Restore { file } => {
            let restored = database.run(&home, "pg_restore", &["--single-transaction", "--"], file).await;
            restored.context(
                "nothing was restored; the database must be empty, so use a new BISECTRIX_HOME or a new database",
            )
        }
    };
    database.close().await;
    done.map(|()| FOUND)
}

/// An earlier backup of the same name is replaced only by a whole one.
async fn back_up(database: &Database, home: &Home, file: &Path) -> Result<()> {
    let folder = std::path::absolute(file)?.parent().map(Path::to_owned).unwrap_or_default();
    let partial =
        tempfile::NamedTempFile::new_in(&folder).with_context(|| format!("cannot write in {}", folder.display()))?;
    database.run(home, "pg_dump", &["--format=custom", "--file"], partial.path()).await?;
    partial.persist(file)?;
    Ok(())
}
