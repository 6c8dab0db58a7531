# Loaded before a repro. When that ends, it writes the code that was generated for it to ~/generated: that of its GPU
# kernels, or if it has none, the LLVM IR of its own functions. It runs on Julia 1.0 and up.

module GeneratedCode

import InteractiveUtils

const KERNELS = Any[]

if Base.find_package("GPUCompiler") !== nothing
    import GPUCompiler
    if isdefined(GPUCompiler, :compile_hook) && GPUCompiler.compile_hook isa Ref
        GPUCompiler.compile_hook[] = job -> job in KERNELS || push!(KERNELS, job)
    end
end

"The signatures that a method has been compiled for."
function signatures(method)
    instances = Any[]
    if isdefined(Base, :specializations)
        append!(instances, collect(Base.specializations(method)))
    elseif method.specializations isa Core.SimpleVector
        table = method.specializations
        append!(instances, [table[at] for at in 1:length(table) if isassigned(table, at)])
    elseif method.specializations !== nothing
        Base.visit(instance -> push!(instances, instance), method.specializations)
    end
    types = [instance.specTypes for instance in instances if instance isa Core.MethodInstance]
    sort(filter(Base.isdispatchtuple, types), by=string)
end

function print_own_functions(io)
    values = [getfield(Main, name) for name in names(Main, all=true) if isdefined(Main, name)]
    own = [(method, f) for f in unique(value for value in values if value isa Function) for method in methods(f)
           if method.module === Main && basename(string(method.file)) == basename(ENV["REPRO"])]
    for (method, f) in sort(own, by=entry -> entry[1].line), signature in signatures(method)
        ir = sprint(InteractiveUtils.code_llvm, f, Tuple{signature.parameters[2:end]...})
        # The comments are places in Julia's own source, which move with every release.
        println(io, replace(ir, r"^\s*;.*\n|\s+; preds = .*"m => ""))
    end
end

function print_code(io)
    isempty(KERNELS) && return print_own_functions(io)
    GPUCompiler.compile_hook[] = nothing
    foreach(job -> GPUCompiler.code_native(io, job), KERNELS)
end

atexit(() -> open(io -> Base.invokelatest(print_code, io), joinpath(ENV["HOME"], "generated"), "w"))

end
