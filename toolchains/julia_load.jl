# Loads a job's packages, which precompiles them, and checks that they are the revisions under test.

const DEPS = ENV["DEPS"]
const CANNOT_TEST = 125
# Each is a name, "release" or "commit", and the version or the folder. Only `setup` is given them.
const LIBRARIES = [String.(split(line, ' ')) for line in split(get(ENV, "LIBRARIES", ""), '\n', keepempty=false)]

"`locate` gives the file of a package by its name."
function require_revisions_under_test(locate)
    for (name, kind) in LIBRARIES
        expected = joinpath(DEPS, kind == "commit" ? "commits" : joinpath("depot", "packages"), name)
        found = something(locate(name), "nowhere")
        startswith(found, expected) && continue
        println(stderr, "ERROR: $name is loaded from $found, and not at the revision under test")
        exit(CANNOT_TEST)
    end
end

"GPU packages may fetch their toolkit only when it is first asked for, and a run has no network."
function fetch_toolkits()
    for package in collect(values(Base.loaded_modules)), name in (:functional, :toolkit)
        isdefined(package, :functional) && isdefined(package, name) || continue
        try
            getfield(package, name)()
        catch
            # Whatever is wrong is the run's to show.
        end
    end
end

# Checked first too, since a failure to load counts against the revision.
require_revisions_under_test(Base.find_package)
for name in readlines(joinpath(DEPS, "wanted"))
    Core.eval(Main, :(import $(Symbol(name))))
end
require_revisions_under_test(name -> pathof(Core.eval(Main, Symbol(name))))
ARGS == ["fetch"] && fetch_toolkits()
