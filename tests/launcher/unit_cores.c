/* Reads quotas from made-up cgroup trees. */
#include <ftw.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "boot/job.h"
#include "support/expect.h"

static void put(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    EXPECT(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static int cores_for(const char *membership) {
    put("membership", membership);
    return job_quota_cores("membership", "root");
}

static void check_version_2(void) {
    put("root/a/b/cpu.max", "max 100000\n");
    EXPECT_EQ(cores_for("0::/a/b\n"), INT_MAX);
    put("root/a/b/cpu.max", "400000 100000\n");
    EXPECT_EQ(cores_for("0::/a/b\n"), 4);
    put("root/a/cpu.max", "250000 100000\n");
    EXPECT_EQ(cores_for("0::/a/b\n"), 3);
    EXPECT_EQ(cores_for("0::/\n"), INT_MAX);
    put("root/cpu.max", "1000 100000\n");
    EXPECT_EQ(cores_for("0::/\n"), 1);
    EXPECT_EQ(cores_for("0::/not/mounted\n"), 1);
}

static void check_version_1(void) {
    put("root/cpu/a/cpu.cfs_quota_us", "-1\n");
    put("root/cpu/a/cpu.cfs_period_us", "50000\n");
    EXPECT_EQ(cores_for("3:cpu,cpuacct:/a\n"), INT_MAX);
    put("root/cpu/a/cpu.cfs_quota_us", "100000\n");
    EXPECT_EQ(cores_for("4:memory:/\n3:cpuacct,cpu:/a\n"), 2);
    EXPECT_EQ(cores_for("3:cpuset:/a\n"), INT_MAX);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place) {
    return remove(path);
}

int main(void) {
    char folder[] = "cores-XXXXXX";
    EXPECT(mkdtemp(folder) && chdir(folder) == 0);
    const char *folders[] = {"root", "root/a", "root/a/b", "root/cpu", "root/cpu/a"};
    for (int i = 0; i < COUNT_OF(folders); i++) EXPECT_EQ(mkdir(folders[i], 0700), 0);

    EXPECT_EQ(job_quota_cores("absent", "root"), INT_MAX);
    EXPECT_EQ(cores_for("nonsense\n"), INT_MAX);
    check_version_2();
    check_version_1();

    EXPECT(chdir("..") == 0 && nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
    return 0;
}
