//! Which of the machine's GPUs the operator or a scheduler lets a worker use.

use anyhow::Result;
use bisectrix_engine::refuse;

use super::Gpu;

/// The variable by which a vendor's runtime is kept to some GPUs.
pub fn variable(vendor: &str) -> &'static str {
    match vendor {
        "nvidia" => "CUDA_VISIBLE_DEVICES",
        "amd" => "ROCR_VISIBLE_DEVICES",
        _ => "ZE_AFFINITY_MASK",
    }
}

/// Those that `--gpus` names.
pub fn listed(all: Vec<Gpu>, list: &str) -> Result<Vec<Gpu>> {
    let names = match list.trim() {
        "all" => return Ok(all),
        "none" => return Ok(Vec::new()),
        list => names_in(list),
    };
    if let Some(name) = names.iter().find(|name| !all.iter().any(|gpu| is_named(gpu, name))) {
        refuse!("this machine has no GPU {name:?}; `bisectrix doctor` lists the ones that it has");
    }
    Ok(all.into_iter().filter_map(|gpu| if_named(gpu, &names)).collect())
}

/// Those that a scheduler such as Slurm has granted, and the names in its grant that fit none. Its numbers start from
/// the GPUs that the job can see.
pub fn granted(all: Vec<Gpu>) -> (Vec<Gpu>, Vec<String>) {
    let (mut kept, mut not_found) = (Vec::new(), Vec::new());
    for gpus in all.chunk_by(|one, other| one.vendor == other.vendor) {
        let variable = variable(gpus[0].vendor);
        let Ok(list) = std::env::var(variable) else {
            kept.extend_from_slice(gpus);
            continue;
        };
        let mut names = names_in(&list);
        // These are the ways to grant nothing.
        names.retain(|name| !["", "-1", "NoDevFiles"].contains(name));
        kept.extend(gpus.iter().filter_map(|gpu| if_named(gpu.clone(), &names)));
        let unknown = names.iter().filter(|name| !gpus.iter().any(|gpu| is_named(gpu, name)));
        not_found.extend(unknown.map(|name| {
            format!("{variable} names {name}, which is none of this machine's GPUs; correct it, or pass --gpus")
        }));
    }
    (kept, not_found)
}

fn names_in(list: &str) -> Vec<&str> {
    list.split(',').map(str::trim).collect()
}

fn if_named(mut gpu: Gpu, names: &[&str]) -> Option<Gpu> {
    let own: Vec<&str> = names.iter().copied().filter(|name| is_named(&gpu, name)).collect();
    // A grant of several of its tiles is taken for the whole GPU.
    if let [name] = own[..]
        && let Some(tile) = tile_in(&gpu, name)
    {
        gpu.tile = Some(tile);
        gpu.id += &format!("/{tile}");
        gpu.model += " tile";
    }
    (!own.is_empty()).then_some(gpu)
}

fn is_named(gpu: &Gpu, name: &str) -> bool {
    let exact = [gpu.index.to_string(), format!("{}:{}", gpu.vendor, gpu.index), gpu.pci_address.clone()];
    // The runtimes take the start of a UUID, in either case.
    let upper = name.to_uppercase();
    let is_uuid = upper.starts_with("GPU-") || upper.starts_with("MIG-");
    exact.iter().any(|own| own == name)
        || is_uuid && gpu.aliases.iter().chain([&gpu.id]).any(|id| id.to_uppercase().starts_with(&upper))
        || tile_in(gpu, name).is_some()
}

/// Intel writes tile 1 of GPU 0 as `0.1`.
fn tile_in(gpu: &Gpu, name: &str) -> Option<u32> {
    let (index, tile) = name.trim_start_matches("intel:").split_once('.').filter(|_| gpu.vendor == "intel")?;
    tile.parse().ok().filter(|_| index == gpu.index.to_string())
}
