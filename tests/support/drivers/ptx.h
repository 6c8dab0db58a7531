// Interprets the part of PTX that small kernels compile to, one work-item after another.

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { RAN = 0, INVALID_PTX = 218, ILLEGAL_ADDRESS = 700 };

static struct { char name[128]; uint64_t value; } names[1024];
static struct { char *start; size_t size; } buffers[32];
static int name_count, buffer_count;
// The stand-in's clock, so that a kernel's time is the same on any machine.
static uint64_t instructions_run;

static uint64_t *slot(const char *name) {
    for (int at = 0; at < name_count; at++)
        if (!strcmp(names[at].name, name)) return &names[at].value;
    snprintf(names[name_count].name, sizeof names[0].name, "%s", name);
    return &names[name_count++].value;
}

static uint64_t value(const char *word) {
    if (!strncmp(word, "0f", 2)) return strtoull(word + 2, NULL, 16);
    return *word == '-' || (*word >= '0' && *word <= '9') ? (uint64_t)strtoll(word, NULL, 0) : *slot(word);
}

static float as_float(uint64_t bits) { float number; memcpy(&number, &bits, 4); return number; }
static uint64_t float_bits(float number) { uint32_t bits; memcpy(&bits, &number, 4); return bits; }

static char *address(uint64_t at, size_t size) {
    for (int n = 0; n < buffer_count; n++)
        if (at >= (uint64_t)buffers[n].start && at + size <= (uint64_t)buffers[n].start + buffers[n].size) return (char *)at;
    return NULL;
}

// Gives the parameters of the entry at `text` their values.
static void bind_parameters(const char *text, void **parameters) {
    const char *end = strchr(text, ')');
    while ((text = strstr(text, ".param")) && text < end) {
        size_t size = atoi(strpbrk(text, "0123456789")) / 8;
        const char *last = text = strpbrk(text, ",)");
        while (strchr(" \t\n", last[-1])) last--;
        const char *first = last;
        while (!strchr(" \t\n", first[-1])) first--;
        char name[128];
        snprintf(name, sizeof name, "%.*s", (int)(last - first), first);
        *slot(name) = 0;
        memcpy(slot(name), *parameters++, size);
    }
}

static int run_item(const char *entry) {
    for (const char *line = strchr(entry, '{'); *line != '}'; line = strchr(line, '\n') + 1) {
        char text[256], *words[8], **word = words;
        int count = 0;
        snprintf(text, sizeof text, "%.*s", (int)strcspn(line, ";/\n"), line);
        for (char *next = strtok(text, " \t,[]+"); next && count < 7; next = strtok(NULL, " \t,[]+")) words[count++] = next;
        while (count < 8) words[count++] = "0";
        if (strchr("0.{", **word) || strchr(*word, ':')) continue;
        if (**word == '@') {
            bool is_negated = (*word)[1] == '!';
            if (!*slot(*word++ + 1 + is_negated) != is_negated) continue;
        }
        instructions_run++;
        const char *operation = word[0], *type = strrchr(operation, '.') ? strrchr(operation, '.') + 1 : "";
        bool is_float = *type == 'f', is_short = strstr(type, "32");
#define IS(start) !strncmp(operation, start, strlen(start))
#define OPERAND(n) (is_short && *type == 's' ? (uint64_t)(int32_t)value(word[n]) : is_short ? (uint32_t)value(word[n]) : value(word[n]))
        uint64_t a = OPERAND(2), b = OPERAND(3), c = value(word[4]), result = 0;
        size_t size = is_short ? 4 : 8;
        if (IS("ret")) return RAN;
        if (IS("bra")) {
            char label[128];
            snprintf(label, sizeof label, "\n%s:", word[1]);
            line = strstr(entry, label) + 1;
            continue;
        }
        if (IS("st.")) {
            bool has_offset = strchr(line, '+') && strchr(line, '+') < strchr(line, '\n');
            char *to = address(value(word[1]) + (has_offset ? value(word[2]) : 0), size);
            if (!to) return ILLEGAL_ADDRESS;
            memcpy(to, has_offset ? &b : &a, size);
            continue;
        }
        if (IS("ld.global")) {
            char *from = address(value(word[2]) + value(word[3]), size);
            if (!from) return ILLEGAL_ADDRESS;
            memcpy(&result, from, size);
        } else if (IS("ld.param") || IS("mov") || IS("cvta") || IS("cvt.s64") || IS("cvt.u64")) result = a;
        else if (IS("add")) result = is_float ? float_bits(as_float(a) + as_float(b)) : a + b;
        else if (IS("mul")) result = is_float ? float_bits(as_float(a) * as_float(b)) : a * b;
        else if (IS("fma")) result = float_bits(as_float(a) * as_float(b) + as_float(c));
        else if (IS("mad")) result = a * b + c;
        else if (IS("shl")) result = a << b;
        else if (IS("setp.ge")) result = (int64_t)a >= (int64_t)b;
        else if (IS("setp.gt")) result = (int64_t)a > (int64_t)b;
        else if (IS("selp")) result = c ? a : b;
        else if (IS("setp.lt")) result = (int64_t)a < (int64_t)b;
        else return fprintf(stderr, "the stand-in does not know %s\n", operation), INVALID_PTX;
        *slot(word[1]) = result;
    }
    return RAN;
}

static int run_ptx(const char *entry, const unsigned grid[3], const unsigned block[3], void **parameters) {
    static const char *const axes[3][4] = {{"%tid.x", "%ntid.x", "%ctaid.x", "%nctaid.x"},
                                           {"%tid.y", "%ntid.y", "%ctaid.y", "%nctaid.y"},
                                           {"%tid.z", "%ntid.z", "%ctaid.z", "%nctaid.z"}};
    bind_parameters(entry, parameters);
    for (uint64_t item = 0; item < (uint64_t)grid[0] * grid[1] * grid[2] * block[0] * block[1] * block[2]; item++) {
        uint64_t rest = item;
        for (int axis = 0; axis < 3; axis++) {
            uint64_t place[4] = {rest % block[axis], block[axis], rest / block[axis] % grid[axis], grid[axis]};
            for (int n = 0; n < 4; n++) *slot(axes[axis][n]) = place[n];
            rest /= block[axis] * grid[axis];
        }
        int status = run_item(entry);
        if (status != RAN) return status;
    }
    return RAN;
}
