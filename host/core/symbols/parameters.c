#include "core/symbols/parameters.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <string.h>

enum {
    MAX_DEPTH = 32
};

/* libdw reads and inflates every section of DWARF when it begins. */
static bool has_dwarf_within_limit(Elf *elf)
{
    uint64_t total = 0;
    GElf_Shdr header;
    GElf_Chdr compressed;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);) {
        const char *name = bs_elf_section_name(elf, &header);
        if (!strstr(name, "debug_"))
            continue;
        uint64_t size = header.sh_size;
        if (size <= BS_MAX_ELF_BYTES && (header.sh_flags & SHF_COMPRESSED))
            size = gelf_getchdr(section, &compressed) ? compressed.ch_size : 0;
        if (size > BS_MAX_ELF_BYTES || (total += size) > BS_MAX_ELF_BYTES)
            return false;
    }
    return bs_elf_section(elf, ".debug_info") || bs_elf_section(elf, ".zdebug_info");
}

/* dwz moves what files have in common to one more file. Left to itself, libdw would open it unchecked. */
static bool open_shared_dwarf(struct bs_probed_file *file)
{
    const char *path;
    const void *id, *found_id;
    ssize_t id_size = dwelf_dwarf_gnu_debugaltlink(file->dwarf, &path, &id);
    if (id_size <= 0)
        return id_size == 0;
    struct stat status;
    file->shared_dwarf_fd = bs_process_root_open_file(&file->root, path, BS_FOLLOW_LINKS, &status);
    Elf *elf = file->shared_dwarf_fd >= 0 ? bs_elf_open(file->shared_dwarf_fd) : NULL;
    bool is_right = elf && has_dwarf_within_limit(elf) && dwelf_elf_gnu_build_id(elf, &found_id) == id_size &&
                    memcmp(id, found_id, id_size) == 0;
    elf_end(elf);
    file->shared_dwarf = is_right ? dwarf_begin(file->shared_dwarf_fd, DWARF_C_READ) : NULL;
    dwarf_setalt(file->dwarf, file->shared_dwarf);
    return file->shared_dwarf != NULL;
}

static Dwarf *dwarf_of(struct bs_probed_file *file)
{
    if (file->has_tried_dwarf)
        return file->dwarf;
    file->has_tried_dwarf = true;
    Elf *elf = has_dwarf_within_limit(file->elf) ? file->elf : bs_probed_file_debug(file);
    if (elf && has_dwarf_within_limit(elf))
        file->dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    if (file->dwarf && !open_shared_dwarf(file)) {
        dwarf_end(file->dwarf);
        file->dwarf = NULL;
    }
    return file->dwarf;
}

static bool starts_at(Dwarf_Die *function, uint64_t address)
{
    Dwarf_Addr base, start, end;
    return dwarf_ranges(function, 0, &base, &start, &end) > 0 && start == address;
}

static bool find_below(Dwarf_Die *parent, uint64_t address, int depth, Dwarf_Die *function)
{
    Dwarf_Die child;
    for (int last = depth > MAX_DEPTH || dwarf_child(parent, &child); !last;
         last = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_subprogram && starts_at(&child, address)) {
            *function = child;
            return true;
        }
        bool is_scope = tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_structure_type;
        if (is_scope && find_below(&child, address, depth + 1, function))
            return true;
    }
    return false;
}

/* clang writes no .debug_aranges, so each unit is asked if that does not help. */
static bool find_function(Dwarf *dwarf, uint64_t address, Dwarf_Die *unit, Dwarf_Die *function)
{
    if (dwarf_addrdie(dwarf, address, unit) && dwarf_haspc(unit, address) > 0)
        return find_below(unit, address, 0, function);
    size_t header_size;
    for (Dwarf_Off at = 0, next; dwarf_nextcu(dwarf, at, &next, &header_size, NULL, NULL, NULL) == 0;
         at = next)
        if (dwarf_offdie(dwarf, at + header_size, unit) && dwarf_haspc(unit, address) > 0 &&
            find_below(unit, address, 0, function))
            return true;
    return false;
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &value) == 0 ? value : 0;
}

static bool flag_of(Dwarf_Die *die, unsigned name)
{
    Dwarf_Attribute attribute;
    bool value;
    return dwarf_formflag(dwarf_attr_integrate(die, name, &attribute), &value) == 0 && value;
}

static bool type_of(Dwarf_Die *die, Dwarf_Die *type)
{
    Dwarf_Attribute attribute;
    return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), type) &&
           dwarf_peel_type(type, type) == 0;
}

static enum bs_value_class class_of_number(Dwarf_Die *type)
{
    switch (number_of(type, DW_AT_encoding)) {
    case DW_ATE_signed:
    case DW_ATE_signed_char:
        return BS_VALUE_SIGNED;
    case DW_ATE_unsigned:
    case DW_ATE_unsigned_char:
    case DW_ATE_boolean:
    case DW_ATE_UTF:
        return BS_VALUE_UNSIGNED;
    case DW_ATE_float:
        return BS_VALUE_FLOAT;
    default:
        return BS_VALUE_OTHER;
    }
}

static void read_type(Dwarf_Die *die, struct bs_parameter *value)
{
    Dwarf_Die type, underlying;
    if (!type_of(die, &type)) {
        value->class = dwarf_hasattr_integrate(die, DW_AT_type) ? BS_VALUE_OTHER : BS_VALUE_VOID;
        return;
    }
    int tag = dwarf_tag(&type);
    value->size = (uint32_t)number_of(&type, DW_AT_byte_size);
    if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type) {
        value->class = BS_VALUE_ADDRESS;
        value->size = sizeof(uint64_t);
    } else if (tag == DW_TAG_enumeration_type) {
        value->class = type_of(&type, &underlying) ? class_of_number(&underlying) : BS_VALUE_SIGNED;
    } else if (tag == DW_TAG_base_type) {
        value->class = class_of_number(&type);
    }
}

static void read_register(Dwarf_Die *die, uint64_t address, struct bs_parameter *parameter)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *operations;
    size_t count;
    if (dwarf_getlocation_addr(dwarf_attr(die, DW_AT_location, &attribute), address, &operations, &count,
                               1) == 1 &&
        count == 1 && operations->atom >= DW_OP_reg0 && operations->atom <= DW_OP_reg31) {
        parameter->is_in_register = true;
        parameter->dwarf_register = operations->atom - DW_OP_reg0;
    }
}

static void read_parameter(Dwarf_Die *die, uint64_t address, struct bs_signature *signature)
{
    Dwarf_Attribute attribute;
    /* Go lists a function's results among its parameters, with this flag. */
    if (flag_of(die, DW_AT_variable_parameter)) {
        if (signature->result.class == BS_VALUE_VOID)
            read_type(die, &signature->result);
    } else if (signature->count == BS_MAX_PARAMETERS) {
        signature->has_more = true;
    } else {
        struct bs_parameter *parameter = &signature->parameters[signature->count++];
        parameter->name = dwarf_formstring(dwarf_attr_integrate(die, DW_AT_name, &attribute));
        read_type(die, parameter);
        read_register(die, address, parameter);
    }
}

static void read_parameters(Dwarf_Die *parent, uint64_t address, bool is_pack, struct bs_signature *signature)
{
    Dwarf_Die child;
    for (int last = dwarf_child(parent, &child); !last; last = dwarf_siblingof(&child, &child)) {
        int tag = dwarf_tag(&child);
        signature->has_more |= tag == DW_TAG_unspecified_parameters;
        if (tag == DW_TAG_formal_parameter)
            read_parameter(&child, address, signature);
        else if (tag == DW_TAG_GNU_formal_parameter_pack && !is_pack)
            read_parameters(&child, address, true, signature);
    }
}

bool bs_parameters_read(struct bs_probed_file *file, uint64_t address, struct bs_signature *signature)
{
    Dwarf_Die unit, function;
    Dwarf *dwarf = dwarf_of(file);
    if (!dwarf || !find_function(dwarf, address, &unit, &function))
        return false;
    int language = dwarf_srclang(&unit);
    *signature = (struct bs_signature){
        .is_unusual = number_of(&function, DW_AT_calling_convention) > DW_CC_normal ||
                      language == DW_LANG_Rust || language == DW_LANG_Go,
    };
    read_type(&function, &signature->result);
    read_parameters(&function, address, false, signature);
    return language != DW_LANG_Mips_Assembler;
}
