/* weft-info: what this installation is, and how it would run here. */
#include <stdio.h>

#include "base/os/cpu.h"
#include "base/os/loader.h"
#include "base/prefix.h"
#include "base/settings.h"
#include "base/text.h"
#include "boot/job.h"
#include "transport/net/choice.h"
#include "transport/ofi/fabric.h"

/* What a job of several nodes would use here. Having no network is no error. */
static void show_network(void) {
    char text[4 * KIB] = "";
    struct offers offers;
    offers_list(&offers, true);
    struct offer_wishes wishes = {setting_text(SETTING_PROVIDER), setting_text(SETTING_INTERFACE), ""};
    struct fi_info *best = offer_choose(offers.first, &wishes, text, sizeof text);
    if (best) {
        offer_describe(best, text, sizeof text);
        text_append(text, sizeof text, "\n  ");
        offer_describe_all(offers.first, "\n  ", text, sizeof text);
    }
    printf("Network:    %s%s\n", best ? "" : "none: ", text);
    if (offers.libfabric_problem)
        printf("  %s\n", offers.libfabric_problem);
    else
        printf("  libfabric: %u.%u\n", FI_MAJOR(libfabric.version()), FI_MINOR(libfabric.version()));
    offers_free(&offers);
}

static void show_installation(void) {
    static const char *const kernel_sets[] = {
        [KERNELS_BASELINE] = "baseline", [KERNELS_AVX2] = "avx2", [KERNELS_AVX512] = "avx512"};
    char prefix[PATH_MAX];
    printf("Weft " WEFT_VERSION ", an MPI 5.0 library\n\n");
    printf("Prefix:     %s\n", installation_prefix(prefix));
    printf("ABIs:       " WEFT_ABIS "\n");
    printf("Transport:  shared memory; TCP or libfabric between machines\n");
    show_network();
    printf("GPUs:       CUDA buffers, staged through host memory; " CUDA_DRIVER_LIBRARY " is %s\n",
           loader_can_find(CUDA_DRIVER_LIBRARY) ? "installed" : "not installed");
    printf("Kernel set: %s\n", kernel_sets[cpu_kernel_set()]);
    printf("Cores:      %d\n", job_usable_cores());
}

static void show_setting(enum setting setting) {
    const struct setting_description *about = &setting_descriptions[setting];
    printf("\n%s=%s\n    %s\n", about->name, setting_text(setting), about->meaning);
    printf("    Values: %s. Default: %s\n", about->allowed, *about->fallback ? about->fallback : "none");
}

int main(int argc, char **argv) {
    if (argc == 2 && strcmp(argv[1], "--version") == 0) return puts("weft-info (Weft) " WEFT_VERSION) < 0;
    if (argc > 1) {
        bool is_help = strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0;
        if (!is_help) say("unknown argument %s", argv[1]);
        fputs(
            "Usage: weft-info [--version]\nShows Weft's version, ABIs, transport, kernel set and settings.\n",
            is_help ? stdout : stderr);
        return is_help ? 0 : 2;
    }
    const char *complaint = settings_load();
    settings_warn_of_unknown();
    if (complaint) say("%s", complaint);
    show_installation();
    for (int setting = 0; setting < SETTING_COUNT; setting++) show_setting(setting);
    return complaint ? 2 : 0;
}
