// A GPU's machine code cannot be run here, so the stand-ins only check that a driver could load it.

#include <elf.h>
#include <stdbool.h>
#include <string.h>

static bool is_elf(const void *code) { return !strncmp(code, ELFMAG, SELFMAG); }

static bool is_loadable(const Elf64_Ehdr *code, int machine) { return code->e_machine == machine && code->e_type != ET_REL; }

static bool has_symbol(const Elf64_Ehdr *code, const char *name) {
    const char *start = (const char *)code;
    const Elf64_Shdr *sections = (const void *)(start + code->e_shoff);
    for (const Elf64_Shdr *table = sections; table < sections + code->e_shnum; table++)
        for (size_t at = 0; table->sh_type == SHT_SYMTAB && at < table->sh_size; at += sizeof(Elf64_Sym)) {
            const Elf64_Sym *symbol = (const void *)(start + table->sh_offset + at);
            if (!strcmp(start + sections[table->sh_link].sh_offset + symbol->st_name, name)) return true;
        }
    return false;
}
