# Makes the environment of a job's packages (`install`), or loads and checks it (`load`). It runs on Julia 1.0 and up.

const DEPS = ENV["DEPS"]
const ENVIRONMENT = joinpath(DEPS, "environment")
const WRONG_INPUT = 64
const CANNOT_TEST = 125

lines(text) = [String(line) for line in split(text, '\n') if !isempty(strip(line))]
words(variable, limit) = [String.(split(line, ' ', limit=limit)) for line in lines(get(ENV, variable, ""))]

# Each is a name, "release" or "commit", and the version or the folder.
const LIBRARIES = words("LIBRARIES", 3)
const PACKAGES = [String.(split(replace(entry, r"\.jl(?=@|$)" => ""), '@')) for entry in lines(get(ENV, "PACKAGES", ""))]

value(key, toml) = (found = match(Regex("^$key *= *\"([^\"]*)\"", "m"), toml); found === nothing ? nothing : String(found[1]))

function refuse(message)
    println(stderr, message)
    exit(WRONG_INPUT)
end

"Each package of a manifest with its keys. Standard libraries belong to Julia, and are left out."
function manifest(file)
    sections = eachmatch(r"^\[\[(?:deps\.)?([^\]]+)\]\](.*?)(?=^\[\[|\z)"ms, isfile(file) ? read(file, String) : "")
    Dict(String(found[1]) => String(found[2]) for found in sections if occursin(r"^(git-tree-sha1|path) *="m, found[2]))
end

versions(file) = Dict(name => something(value("version", keys), "0.0.0") for (name, keys) in manifest(file))
installed() = versions(joinpath(ENVIRONMENT, "Manifest.toml"))

"Takes the bounds on these packages out of a Compat.toml, or out of a Project.toml, where `[deps]` has them too."
function drop_bounds(file, names)
    text = read(file, String)
    any(name -> occursin(name, text), names) || return
    in_bounds = endswith(file, "Compat.toml")
    kept = filter(split(text, '\n')) do line
        endswith(file, "Project.toml") && startswith(line, "[") && (in_bounds = startswith(line, "[compat]"))
        !(in_bounds && strip(first(split(line, '=')), [' ', '"']) in names)
    end
    write(file, join(kept, '\n'))
end

"A package that is a layer is installed whatever others ask of it. A forced one is, whatever it asks of Julia."
function free_the_libraries(projects)
    names, forced = first.(LIBRARIES), lines(get(ENV, "FORCED", ""))
    freed(package) = package in forced ? [names; "julia"] : names
    isempty(names) && return
    for (folder, _, files) in walkdir(joinpath(DEPS, "depot", "registries")), file in files
        endswith(file, "Compat.toml") && drop_bounds(joinpath(folder, file), freed(basename(folder)))
    end
    for (package, project) in projects
        drop_bounds(project, freed(package))
    end
end

"A copy of a commit's files, and the package's project file in it, which may be in a folder of a larger repository."
function copy_commit(name, prefix)
    copy = joinpath(mkpath(joinpath(DEPS, "commits")), name)
    cp(prefix, copy)
    projects = [joinpath(folder, file) for (folder, _, files) in walkdir(copy) for file in files if endswith(file, "Project.toml")]
    own = filter(project -> value("name", read(project, String)) == name, projects)
    isempty(own) ? error("this commit has no Project.toml for $name") : first(own)
end

function require_registered(names)
    registries = joinpath(DEPS, "depot", "registries")
    indexes = filter(isfile, [joinpath(registries, name, "Registry.toml") for name in readdir(registries)])
    known = join(read(index, String) for index in indexes)
    for name in names
        occursin("name = \"$name\"", known) || isdir(joinpath(Sys.STDLIB, name)) ||
            refuse("`packages`: the registry has no package $name; check its spelling and its capitals")
    end
end

function install()
    projects = Dict(name => copy_commit(name, at) for (name, kind, at) in LIBRARIES if kind == "commit")
    free_the_libraries(projects)
    of_bad_end = Dict(name => version for (name, version) in words("HELD", 2))
    # A stated version is the bad end's. Another stack is held to it as to any other, where it can be.
    packages = [haskey(of_bad_end, package[1]) ? package[1:1] : package for package in PACKAGES if !(package[1] in first.(LIBRARIES))]
    require_registered(first.(packages))
    names_with_version(entries) = [first.(LIBRARIES); [entry[1] for entry in entries if length(entry) > 1]]
    releases = Dict(name => at for (name, kind, at) in LIBRARIES if kind == "release")

    locked = manifest(get(ENV, "LOCK", ""))
    haskey(ENV, "LOCK") && isempty(locked) && refuse("`lock` lists no package; give a Manifest.toml")
    filter!(entry -> !(entry[1] in names_with_version(PACKAGES)), locked)
    for (name, keys) in locked
        value("path", keys) === nothing || refuse("`lock` has $name at a local path; list it in `packages` as $name#REVISION")
    end
    tracked = Dict(name => keys for (name, keys) in locked if value("repo-url", keys) !== nothing)
    held = merge(of_bad_end, filter(entry -> haskey(locked, entry[1]), versions(get(ENV, "LOCK", ""))))
    filter!(entry -> !(entry[1] in names_with_version(packages)) && !haskey(tracked, entry[1]), held)

    # Makes the environment afresh, and throws unless it has these versions.
    function solve(kept)
        rm(ENVIRONMENT, recursive=true, force=true)
        Pkg.activate(mkpath(ENVIRONMENT))
        exact = merge(kept, releases)
        specs = Dict{String,Any}(name => Pkg.PackageSpec(name=name) for name in keys(locked))
        for package in packages
            specs[package[1]] = length(package) > 1 ? Pkg.PackageSpec(name=package[1], version=package[2]) : Pkg.PackageSpec(name=package[1])
        end
        for (name, version) in exact
            specs[name] = Pkg.PackageSpec(name=name, version=VersionNumber(version))
        end
        for (name, keys) in tracked
            specs[name] = Pkg.PackageSpec(url=value("repo-url", keys), rev=value("repo-rev", keys))
        end
        isempty(specs) || Pkg.add([spec for spec in values(specs)])
        isempty(projects) || Pkg.develop([Pkg.PackageSpec(path=dirname(project)) for project in values(projects)])
        now = installed()
        for (name, version) in exact
            get(now, name, version) == version || error("$name cannot be kept at $version")
        end
    end
    can_solve(kept) = try solve(kept); true catch error; showerror(stdout, error); println(); false end

    if isempty(held) || !can_solve(held)
        # Only the packages that this stack forces to move are let go.
        solve(empty(held))
        free = installed()
        kept = filter(entry -> get(free, entry[1], "") == entry[2], held)
        moved = sort([name for name in keys(free) if get(held, name, free[name]) != free[name]])
        for name in moved
            can_solve(merge(kept, Dict(name => held[name]))) && (kept[name] = held[name])
        end
        isempty(moved) || solve(kept)
    end
    write(joinpath(DEPS, "versions"), join("$name $version\n" for (name, version) in installed()))
end

"`locate` gives the file of a package by its name."
function require_revisions_under_test(locate)
    for (name, kind, _) in LIBRARIES
        expected = joinpath(DEPS, kind == "commit" ? "commits" : joinpath("depot", "packages"), name)
        found = something(locate(name), "nowhere")
        startswith(found, expected) && continue
        println(stderr, "ERROR: $name is loaded from $found, and not at the revision under test")
        exit(CANNOT_TEST)
    end
end

"Loading precompiles, and fetches what a package puts off until its first use."
function load()
    # Checked first too, since a failure to load counts against the revision.
    require_revisions_under_test(Base.find_package)
    for name in lines(read(joinpath(DEPS, "wanted"), String))
        Core.eval(Main, :(import $(Symbol(name))))
    end
    require_revisions_under_test(name -> pathof(Core.eval(Main, Symbol(name))))
end

if ARGS == ["install"]
    import Pkg
    install()
    # `precompile` is not given the lists, so it finds the names here. A lock alone says only what is installed.
    wanted = [first.(PACKAGES); first.(LIBRARIES)]
    write(joinpath(DEPS, "wanted"), join(isempty(wanted) ? keys(installed()) : wanted, '\n'))
else
    load()
end
