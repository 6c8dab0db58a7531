# Makes the environment of a job's packages. It runs on Julia 1.0 and up.

import Pkg
include("julia_registry.jl")

const DEPS = ENV["DEPS"]
const ENVIRONMENT = joinpath(DEPS, "environment")
const MANIFEST = joinpath(ENVIRONMENT, "Manifest.toml")
const WRONG_INPUT = 64

lines(variable) = [String(line) for line in split(get(ENV, variable, ""), '\n') if !isempty(strip(line))]
words(variable, limit) = [String.(split(line, ' ', limit=limit)) for line in lines(variable)]

# Each is a name, "release" or "commit", and the version or the folder.
const LIBRARIES = words("LIBRARIES", 3)
const LAYERS = String[name for (name, _) in LIBRARIES]
# Each is a name, and perhaps a version.
const PACKAGES = [String.(split(replace(entry, r"\.jl(?=@|$)" => ""), '@')) for entry in lines("PACKAGES")]
const LISTED = String[package[1] for package in PACKAGES]
const OF_BAD_END = Dict{String,String}(name => version for (name, version) in words("HELD", 2))
const PREFERENCES = haskey(ENV, "FILES") ? joinpath.(ENV["FILES"], readdir(ENV["FILES"])) : String[]

function refuse(message)
    println(stderr, message)
    exit(WRONG_INPUT)
end

is_failed_download(error) = occursin(Regex(ENV["FAILED_DOWNLOAD"]), sprint(showerror, error))

"Whether `work` succeeds. A failed download must not pass for a conflict, or other versions would be installed."
function succeeds(work)
    try
        work()
        true
    catch error
        is_failed_download(error) && rethrow()
        println(sprint(showerror, error))
        false
    end
end

"Each package of a manifest with its keys. Standard libraries belong to Julia, and are left out."
function manifest(file)
    sections = eachmatch(r"^\[\[(?:deps\.)?([^\]]+)\]\](.*?)(?=^\[\[|\z)"ms, text_of(file))
    Dict(String(found[1]) => String(found[2]) for found in sections if occursin(r"^(git-tree-sha1|path) *="m, found[2]))
end

versions(file) = Dict(name => something(value("version", keys), "0.0.0") for (name, keys) in manifest(file))

"A copy of a commit's files, and the packages in it by name. Of two with one name, the one nearer the top wins."
function copy_commit(name, prefix)
    copy = joinpath(mkpath(joinpath(DEPS, "commits")), name)
    cp(prefix, copy)
    packages = Dict()
    for file in sort(readlines(`find $copy -type f -name Project.toml -o -type f -name JuliaProject.toml`), by=length, rev=true)
        own = value("name", read(file, String))
        own !== nothing && isfile(joinpath(dirname(file), "src", "$own.jl")) && (packages[own] = file)
    end
    haskey(packages, name) ? packages : error("this commit has no Project.toml for $name")
end

"""
The project file of each package that comes from a commit: a layer, the job's other packages in its repository, and
what those need from there. Julia before 1.11 would take all but the layer from the registry.
"""
function projects_of_commits()
    projects = Dict{String,String}()
    for (layer, kind, prefix) in LIBRARIES
        kind == "commit" || continue
        inside = copy_commit(layer, prefix)
        wanted = [layer; [package[1] for package in PACKAGES if length(package) == 1]]
        while !isempty(wanted)
            name = pop!(wanted)
            haskey(inside, name) && !haskey(projects, name) && (name == layer || !(name in LAYERS)) || continue
            projects[name] = inside[name]
            drop_lines(inside[name], LAYERS, "sources")
            append!(wanted, keys(get(Pkg.TOML.parsefile(inside[name]), "deps", Dict())))
        end
    end
    projects
end

"The UUID of each package that the job has preferences for. Julia reads those only of packages that the project names."
function with_preferences()
    uuids = Dict{String,String}()
    for file in PREFERENCES
        tables = try
            Pkg.TOML.parsefile(file)
        catch error
            refuse("$(basename(file)) is not valid TOML: " * join(split(sprint(showerror, error)), ' '))
        end
        for name in keys(tables), entry in entries(name)
            uuids[name] = entry.uuid
        end
    end
    uuids
end

function write_project(deps, extras)
    table(uuids) = join("$name = \"$uuid\"\n" for (name, uuid) in uuids)
    write(joinpath(ENVIRONMENT, "Project.toml"), "[deps]\n$(table(deps))\n[extras]\n$(table(extras))")
end

"An environment with the commits' packages alone, so that one solve takes them and the rest together."
function start_environment(projects, extras)
    rm(ENVIRONMENT, recursive=true, force=true)
    mkpath(ENVIRONMENT)
    foreach(file -> write(joinpath(ENVIRONMENT, basename(file)), read(file)), PREFERENCES)
    uuids = Dict(name => Pkg.TOML.parsefile(file)["uuid"] for (name, file) in projects)
    write_project(uuids, extras)
    heading, table = VERSION < v"1.7-" ? ("", "") : ("manifest_format = \"2.0\"\n", "deps.")
    entry(name) = "[[$table$name]]\npath = \"$(dirname(projects[name]))\"\nuuid = \"$(uuids[name])\"\n"
    isempty(projects) || write(MANIFEST, heading * join(entry(name) for name in keys(projects)))
    Pkg.activate(ENVIRONMENT)
end

"`solve` keeps to the versions that it is given. Only the packages that this stack forces to move are let go."
function solve_near(solve, held)
    !isempty(held) && succeeds(() -> solve(held)) && return
    solve(empty(held))
    free = versions(MANIFEST)
    kept = filter(entry -> get(free, entry[1], "") == entry[2], held)
    moved = [Dict(name => held[name]) for name in sort(collect(keys(free))) if get(held, name, free[name]) != free[name]]
    # Nothing here needs these, but the repro may import them.
    unneeded = filter(entry -> !haskey(free, entry[1]), held)
    is_solved = true
    for more in filter(!isempty, [moved; [unneeded]])
        is_solved = succeeds(() -> solve(merge(kept, more)))
        is_solved && merge!(kept, more)
    end
    is_solved || solve(kept)
end

"To meet their bounds, Pkg may take the job's packages back to before they used a layer, which then goes untested."
function require_layers_in_use(users)
    sections = values(manifest(MANIFEST))
    for layer in LAYERS
        is_used = any(keys -> occursin("\"$layer\"", keys) || occursin(Regex("^\\s*\\Q$layer\\E *=", "m"), keys), sections)
        is_used || !any(user -> layer in dependencies_ever(user), users) || error("no installed package uses $layer")
    end
end

"Every stack lets the repro import the bad end's packages, direct or not, and no others."
function allow_imports(asked_for, extras)
    uuids = Dict(name => value("uuid", keys) for (name, keys) in manifest(MANIFEST))
    is_bad_end = isempty(OF_BAD_END) && !haskey(ENV, "IS_HELD")
    allowed = filter(entry -> is_bad_end || haskey(OF_BAD_END, entry[1]) || entry[1] in asked_for, uuids)
    write_project(allowed, merge(extras, uuids))
    # Pkg would warn that the project has changed.
    write(MANIFEST, replace(text_of(MANIFEST), r"^project_hash *=.*"m => ""))
end

function install()
    projects = projects_of_commits()
    is_given(name) = name in LAYERS || haskey(projects, name)
    # A stated version is the bad end's. Another stack is held to it as to any other, where it can be.
    packages = [haskey(OF_BAD_END, package[1]) ? package[1:1] : package for package in PACKAGES if !is_given(package[1])]
    for (name,) in packages
        !isempty(entries(name)) || isdir(joinpath(Sys.STDLIB, name)) ||
            refuse("`packages`: the registry has no package $name; check its spelling and its capitals")
    end
    stated = Dict{String,String}(package[1] => package[2] for package in packages if length(package) > 1)
    releases = Dict{String,String}(name => at for (name, kind, at) in LIBRARIES if kind == "release")

    locked = manifest(get(ENV, "LOCK", ""))
    haskey(ENV, "LOCK") && isempty(locked) && refuse("`lock` lists no package; give a Manifest.toml")
    filter!(entry -> !is_given(entry[1]) && !any(package -> length(package) > 1 && package[1] == entry[1], PACKAGES), locked)
    for (name, keys) in locked
        value("path", keys) === nothing || refuse("`lock` has $name at a local path; list it in `packages` as $name#REVISION")
    end
    tracked = Dict(name => keys for (name, keys) in locked if value("repo-url", keys) !== nothing)
    held = merge(OF_BAD_END, filter(entry -> haskey(locked, entry[1]), versions(get(ENV, "LOCK", ""))))
    filter!(entry -> !is_given(entry[1]) && !haskey(stated, entry[1]) && !haskey(tracked, entry[1]), held)

    foreach(entry -> offer(entry...), merge(held, stated, releases))
    for name in lines("FORCED")
        haskey(projects, name) ? drop_lines(projects[name], ["julia"], "compat") : drop_bound_on_julia(name)
    end
    extras = with_preferences()

    # Makes the environment afresh, and throws unless it has these versions.
    function solve(kept)
        start_environment(projects, extras)
        exact = merge(kept, releases)
        specs = Dict{String,Any}(name => Pkg.PackageSpec(name=name) for name in [collect(keys(locked)); first.(packages)])
        for (name, version) in merge(stated, exact)
            specs[name] = Pkg.PackageSpec(name=name, version=without_build(version))
        end
        for (name, keys) in tracked
            specs[name] = Pkg.PackageSpec(url=value("repo-url", keys), rev=value("repo-rev", keys))
        end
        isempty(specs) ? Pkg.resolve() : Pkg.add([spec for spec in values(specs)])
        now = versions(MANIFEST)
        for (name, version) in exact
            get(now, name, version) == version || error("$name cannot be kept at $version")
        end
    end

    if isempty(LAYERS)
        solve_near(solve, held)
    elseif !succeeds(() -> (solve_near(solve, held); require_layers_in_use(first.(packages))))
        # A layer is installed whatever others ask of it, and so are the other packages of its commit.
        freed = union(LAYERS, keys(projects))
        drop_registered_bounds(freed)
        foreach(project -> drop_lines(project, freed, "compat"), values(projects))
        solve_near(solve, held)
    end
    # Pkg runs a package's build script only when it downloads the package.
    for (name, project) in projects
        isfile(joinpath(dirname(project), "deps", "build.jl")) && Pkg.build(name)
    end
    allow_imports([LAYERS; LISTED; collect(keys(projects)); collect(keys(locked))], extras)

    # The other packages of a commit are part of it, so their versions are not for other stacks to keep to.
    solved = filter(entry -> entry[1] in LAYERS || !haskey(projects, entry[1]), versions(MANIFEST))
    write(joinpath(DEPS, "versions"), join("$name $version\n" for (name, version) in solved))
    # `precompile` is not given the lists, so it finds the names here. A lock alone says only what is installed.
    wanted = [LISTED; LAYERS]
    write(joinpath(DEPS, "wanted"), join(isempty(wanted) ? keys(solved) : wanted, '\n'))
    sources = [Base.locate_package(Base.PkgId(Base.UUID(value("uuid", keys)), name)) for (name, keys) in manifest(MANIFEST)]
    write(joinpath(homedir(), "folders"), join(dirname(dirname(source)) * "\n" for source in sources if source !== nothing))
end

try
    install()
catch error
    write(joinpath(homedir(), "install.error"), sprint(showerror, error))
    rethrow()
end
