# Reads and edits the stack's own copy of the registries, which is how Pkg is made to install what it would refuse.

const REGISTRIES = joinpath(ENV["DEPS"], "depot", "registries")
const INDEXES = [(folder, read(joinpath(folder, "Registry.toml"), String))
                 for folder in joinpath.(REGISTRIES, readdir(REGISTRIES)) if isfile(joinpath(folder, "Registry.toml"))]

value(key, toml) = (found = match(Regex("\\b$key *= *\"([^\"]*)\""), toml); found === nothing ? nothing : String(found[1]))
text_of(file) = isfile(file) ? read(file, String) : ""

"The package's UUID and folder in each registry that has it."
function entries(name)
    found = []
    for (registry, index) in INDEXES
        listed = match(Regex("^\"?([-0-9a-f]{36})\"? *= *\\{(.*\\bname *= *\"\\Q$name\\E\".*)", "m"), index)
        listed === nothing || push!(found, (uuid=String(listed[1]), folder=joinpath(registry, value("path", listed[2]))))
    end
    found
end

registered(name, file) = join(text_of(joinpath(entry.folder, file)) for entry in entries(name))

"What any release of the package depends on."
dependencies_ever(name) = unique(String(found[1]) for found in eachmatch(r"^(\w+) *="m, registered(name, "Deps.toml")))

"Replaces each release's section of Versions.toml by what `edit` makes of its version and its text."
function edit_releases(edit, name)
    for entry in entries(name)
        file = joinpath(entry.folder, "Versions.toml")
        sections = eachmatch(r"^\[\"([^\"]+)\"\][^\[]*"m, text_of(file))
        write(file, join(edit(section[1], section.match) for section in sections))
    end
end

without_yank(section) = replace(section, r"^yanked *=.*"m => "")
without_build(version) = String(first(split(version, '+')))

"Lets Pkg take this release though it is yanked, and hides its other builds, of which old Julias take the last."
function offer(name, wanted)
    own = match(Regex("^\\[\"\\Q$wanted\\E\"\\][^\\[]*", "m"), registered(name, "Versions.toml"))
    own === nothing && return
    is_yanked = occursin(r"^yanked *= *true"m, own.match)
    is_yanked || occursin('+', wanted) || return
    edit_releases(name) do version, section
        version == wanted ? without_yank(section) : without_build(version) == without_build(wanted) ? "" : section
    end
    is_yanked || return
    # The packages of one repository are released together, and yanked together.
    repository(name) = value("repo", registered(name, "Package.toml"))
    for part in filter(part -> repository(part) == repository(name), dependencies_ever(name))
        edit_releases((_, section) -> without_yank(section), part)
    end
end

"Takes these packages' lines out of a Compat.toml, or out of one table of a Project.toml."
function drop_lines(file, names, table=nothing)
    is_inside = table === nothing
    kept = filter(split(read(file, String), '\n')) do line
        table !== nothing && startswith(line, "[") && (is_inside = startswith(line, "[$table]"))
        !(is_inside && strip(first(split(line, '=')), [' ', '"']) in names)
    end
    write(file, join(kept, '\n'))
end

function drop_registered_bounds(names)
    # General has tens of thousands of files.
    search = `grep -rlwF --include='*Compat.toml' -e $(join(names, '\n')) $REGISTRIES`
    foreach(file -> drop_lines(file, names), eachline(ignorestatus(search)))
end

function drop_bound_on_julia(name)
    files = [joinpath(entry.folder, "Compat.toml") for entry in entries(name)]
    foreach(file -> drop_lines(file, ["julia"]), filter(isfile, files))
end
