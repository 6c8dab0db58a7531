//! Counts what generated code uses, from the figures that compilers write beside it.

use lazy_regex::{Lazy, Regex, regex, regex_is_match};

use crate::spec::STATISTICS;

/// Those of [`STATISTICS`] that the code tells. Of several kernels, it is the most that one uses, or the sum.
pub fn code_statistics(code: &str) -> Vec<(&'static str, u64)> {
    let numbers = |pattern: &Regex| -> Vec<u64> {
        let groups = pattern.captures_iter(code).filter_map(|found| found.iter().skip(1).flatten().next());
        groups.filter_map(|number| number.as_str().parse().ok()).collect()
    };
    let most = |pattern: &Lazy<Regex>| numbers(pattern).into_iter().max();
    let sum = |pattern: &Lazy<Regex>| numbers(pattern).into_iter().reduce(u64::saturating_add);
    // These say nothing of what they do not use.
    let none_used = (code.contains(".entry") || code.contains("ptxas info")).then_some(0);
    let counted = |name: &str| match name {
        "registers" => most(regex!(r"Used (\d+) registers|; NumVgprs: (\d+)")).or_else(|| ptx_registers(code)),
        "scalar_registers" => most(regex!(r"; (?:Total)?NumSgprs: (\d+)")),
        "spills" => sum(regex!(r"(\d+) bytes spill stores|\.[sv]gpr_spill_count: +(\d+)")),
        "scratch" => {
            most(regex!(r"(\d+) bytes stack frame|; ScratchSize: (\d+)|\.local .*\.b8 .*\[(\d+)\]")).or(none_used)
        }
        "shared_memory" => most(regex!(r"(\d+) bytes smem|; LDSByteSize: (\d+)"))
            .or_else(|| sum(regex!(r"\.shared .*\.b8 .*\[(\d+)\]")))
            .or(none_used),
        "code_bytes" => sum(regex!(r"; codeLenInByte = (\d+)")),
        _ => Some(instructions(code)).filter(|count| *count > 0),
    };
    let stated = |name: &str| {
        code.lines().find_map(|line| {
            line.trim_start_matches(['#', ';', '/', ' ']).strip_prefix(name)?.strip_prefix(": ")?.trim().parse().ok()
        })
    };
    STATISTICS.into_iter().filter_map(|name| Some((name, stated(name).or_else(|| counted(name))?))).collect()
}

/// PTX declares its virtual registers at the top of each function.
fn ptx_registers(code: &str) -> Option<u64> {
    let declared = |function: &str| {
        let counts = regex!(r"\.reg .*<(\d+)>").captures_iter(function);
        counts.filter_map(|found| found[1].parse::<u64>().ok()).reduce(u64::saturating_add)
    };
    regex!(r"\.entry|\.func").split(code).filter_map(declared).max()
}

/// An instruction is a line that is set in, and is no label, directive or comment.
fn instructions(code: &str) -> u64 {
    let code = regex!(r"(?s)\.amdgpu_metadata.*?\.end_amdgpu_metadata").replace_all(code, "");
    code.lines().filter(|line| regex_is_match!(r"^\s+(?:[@%]\S+\s|[a-z][\w.]*(?:\s|;|$))", line)).count() as u64
}

#[cfg(test)]
mod tests {
    use super::code_statistics;

    #[test]
    fn each_compiler_s_figures_are_read() {
        let amd = "k:\n\ts_load_dword s0, s[4:5], 0x0\n\ts_endpgm\n\t.section .rodata\n; codeLenInByte = 12\n\
                   ; TotalNumSgprs: 10\n; NumVgprs: 3\n; ScratchSize: 16\n; LDSByteSize: 0 bytes/workgroup\n\
                   \t.amdgpu_metadata\n  amdhsa.kernels\n    .sgpr_spill_count: 1\n    .vgpr_spill_count: 2\n\t.end_amdgpu_metadata";
        let expected =
            [("registers", 3), ("scalar_registers", 10), ("spills", 3), ("scratch", 16), ("shared_memory", 0)];
        assert_eq!(code_statistics(amd), [&expected[..], &[("instructions", 2), ("code_bytes", 12)]].concat());

        let ptx = ".visible .entry k(\n\t.param .u64 out\n)\n{\n\t.reg .b32 \t%r<5>;\n\t.reg .b64 \t%rd<2>;\n\
                   \t.shared .align 4 .b8 tile[256];\n\t@%p1 bra $L__BB0_2;\n$L__BB0_2:\n\tret;\n}";
        assert_eq!(
            code_statistics(ptx),
            [("registers", 7), ("scratch", 0), ("shared_memory", 256), ("instructions", 2)]
        );

        let ptxas = "    8 bytes stack frame, 4 bytes spill stores\nptxas info    : Used 24 registers";
        assert_eq!(code_statistics(ptxas), [("registers", 24), ("spills", 4), ("scratch", 8), ("shared_memory", 0)]);
        assert_eq!(code_statistics("; registers: 9"), [("registers", 9)]);
    }
}
