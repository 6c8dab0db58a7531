//! `bisectrix cache`.

use anyhow::Result;
use bisectrix_engine::report::duration;
use bisectrix_worker::cache::{Cache, Claims};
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
    let mut total = cache.bytes_on_disk();
    match limit {
        Some(limit) => {
            let before = total;
            cache.trim_to(limit, Claims::Spare)?;
            total = cache.bytes_on_disk();
            print(&format!("Freed {}.", ByteSize(before.saturating_sub(total))))?;
            let claimed = cache.claimed();
            if total > limit && cache.list().iter().any(|listing| claimed.contains(&listing.name)) {
                print("What running jobs need was kept.")?;
            }
        }
        None => list(&cache, total)?,
    }
    print(&format!("{} of {} used, in {}", ByteSize(total), ByteSize(cache.limit_bytes), cache.folder().display()))?;
    Ok(FOUND)
}

fn list(cache: &Cache, total: u64) -> Result<()> {
    let (claimed, mut sum) = (cache.claimed(), 0);
    for listing in cache.list().into_iter().rev() {
        let Some(manifest) = listing.manifest else { continue };
        sum += manifest.bytes;
        let (size, age) =
            (ByteSize(manifest.bytes), duration(listing.used.elapsed().unwrap_or_default().as_secs_f64()));
        let need = if claimed.contains(&listing.name) { " (a running job needs it)" } else { "" };
        print(&format!("{:>10}  used {age:>11} ago  {}{need}", size.to_string(), manifest.label))?;
    }
    if sum > total {
        print("Some of these share files, which the total counts once.")?;
    }
    Ok(())
}
