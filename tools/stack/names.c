/* From an address to functions and lines. */
#include <dlfcn.h>
#include <dwarf.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "stack.h"

/* The functions at an address: one that was called, and then those that were inlined into it. */
struct nest {
    Dwarf_Die functions[32];
    int count;
};

static bool descend(Dwarf_Die *parent, Dwarf_Addr address, struct nest *nest) {
    Dwarf_Die die;
    for (int end = dwarf_child(parent, &die); !end; end = dwarf_siblingof(&die, &die)) {
        int tag = dwarf_tag(&die);
        bool is_function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
        if ((is_function || tag == DW_TAG_lexical_block) && dwarf_haspc(&die, address) > 0) {
            if (is_function && nest->count < (int)LENGTH(nest->functions))
                nest->functions[nest->count++] = die;
            descend(&die, address, nest);
            return true;
        }
        /* A Fortran procedure or an OpenMP region is described within its host, but its code lies apart. */
        bool may_hold_functions = tag == DW_TAG_namespace || tag == DW_TAG_module ||
                                  tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block;
        if (may_hold_functions && nest->count == 0 && descend(&die, address, nest)) return true;
    }
    return false;
}

/* Clang leaves out the index of addresses that libdw looks in. */
static Dwarf_Die *find_unit(Dwfl_Module *module, Dwarf_Addr address, Dwarf_Addr *bias) {
    Dwarf_Die *unit = dwfl_module_addrdie(module, address, bias);
    if (unit && dwarf_haspc(unit, address - *bias) > 0) return unit;
    for (unit = NULL; (unit = dwfl_module_nextcu(module, unit, bias));)
        if (dwarf_haspc(unit, address - *bias) > 0) break;
    return unit;
}

/* Gives the name without its parameters. A machine that runs a C++ program has libstdc++. */
static const char *demangle(const char *symbol) {
    static char *name;
    char *(*convert)(const char *, char *, size_t *, int *);
    void *library = text_starts_with(symbol, "_Z") ? dlopen("libstdc++.so.6", RTLD_LAZY) : NULL;
    *(void **)&convert = library ? dlsym(library, "__cxa_demangle") : NULL;
    free(name);
    name = convert ? convert(symbol, NULL, NULL, NULL) : NULL;
    if (name && *name) *strchrnul(name + 1, '(') = '\0';
    return name ? name : symbol;
}

static void print_field(const char *text) {
    putchar('\t');
    for (int i = 0; text && text[i] && i < 100; i++) putchar((unsigned char)text[i] < ' ' ? '?' : text[i]);
}

static void print_line(int index, const char *module, const char *function, const char *file, int line) {
    printf("%x", index);
    print_field(basename(module));
    print_field(function);
    print_field(file && line > 0 ? basename(file) : NULL);
    if (file && line > 0) printf(":%d", line);
    putchar('\n');
}

static Dwarf_Word number_in(Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) == 0 ? number : 0;
}

void print_names(Dwfl *process, int index, Dwarf_Addr return_address) {
    /* The return address itself may belong to the next line. */
    Dwarf_Addr address = return_address - 1, bias = 0;
    Dwfl_Module *module = dwfl_addrmodule(process, address);
    if (!module) return;
    const char *path = dwfl_module_info(module, NULL, NULL, NULL, NULL, NULL, NULL, NULL);
    struct nest nest = {0};
    Dwarf_Die *unit = find_unit(module, address, &bias);
    Dwarf_Line *row = unit ? dwarf_getsrc_die(unit, address - bias) : NULL;
    const char *file = row ? dwarf_linesrc(row, NULL, NULL) : NULL;
    int line = 0;
    if (row) dwarf_lineno(row, &line);
    if (unit) descend(unit, address - bias, &nest);

    Dwarf_Files *files;
    for (; nest.count > 1 && dwarf_getsrcfiles(unit, &files, NULL) == 0; nest.count--) {
        Dwarf_Die *inlined = &nest.functions[nest.count - 1];
        print_line(index, path, dwarf_diename(inlined), file, line);
        file = dwarf_filesrc(files, number_in(inlined, DW_AT_call_file), NULL, NULL);
        line = (int)number_in(inlined, DW_AT_call_line);
    }
    GElf_Off offset;
    GElf_Sym about;
    const char *symbol = dwfl_module_addrinfo(module, address, &offset, &about, NULL, NULL, NULL);
    const char *name = nest.count ? dwarf_diename(&nest.functions[0]) : NULL;
    if (symbol && offset < about.st_size && (!name || text_starts_with(symbol, "_Z")))
        name = demangle(symbol);
    print_line(index, path, name, file, line);
}
