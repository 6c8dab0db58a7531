//! `bisectrix cache`.

use std::time::Duration;

use anyhow::Result;
use bisectrix_engine::report::duration;
use bisectrix_worker::cache::Cache;
use bytesize::ByteSize;

use crate::FOUND;
use crate::arguments::{self, CacheAction};
use crate::home::Home;
use crate::text::print;

pub fn cache(options: arguments::Cache) -> Result<u8> {
    let cache = Cache::open(&Home::find()?.cache, options.size.cache_size.as_u64())?;
    let limit = match options.action {
        None | Some(CacheAction::List) => None,
        Some(CacheAction::Trim) => Some(cache.limit_bytes),
        Some(CacheAction::Clear) => Some(0),
    };
    if let Some(limit) = limit {
        print(&format!("Freed {}.", ByteSize(cache.trim_to(limit, Duration::ZERO)?)))?;
    }
    let mut total = 0;
    for (used, manifest) in cache.list().into_iter().rev().filter_map(|listing| Some((listing.used, listing.manifest?)))
    {
        total += manifest.bytes;
        if limit.is_none() {
            let age = duration(used.elapsed().unwrap_or_default().as_secs_f64());
            print(&format!("{:>10}  used {age:>11} ago  {}", ByteSize(manifest.bytes).to_string(), manifest.label))?;
        }
    }
    print(&format!("{} of {} used, in {}", ByteSize(total), ByteSize(cache.limit_bytes), cache.folder().display()))?;
    Ok(FOUND)
}
