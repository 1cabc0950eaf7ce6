/* A program that speaks a provider's protocol but does not know the job's secret.
 *
 *     stranger PROVIDER PORT
 *
 * It sends random messages of many lengths to that port of the loopback address, the last too long for any
 * buffer. */
#include <arpa/inet.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_tagged.h>

#include "support/expect.h"
#include "support/random.h"
#include "transport/net/choice.h"
#include "transport/ofi/fabric.h"

static struct fid_cq *queue;

static bool has_completed(void) {
    struct fi_cq_entry entry;
    struct fi_cq_err_entry failure = {0};
    ssize_t result = fi_cq_read(queue, &entry, 1);
    return result == 1 || (result == -FI_EAVAIL && fi_cq_readerr(queue, &failure, 0) == 1);
}

static struct fid_ep *open_port(struct fi_info *offer, struct fid_av **table) {
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_ep *port;
    EXPECT_EQ(libfabric.fabric(offer->fabric_attr, &fabric, NULL), 0);
    EXPECT_EQ(fi_domain(fabric, offer, &domain, NULL), 0);
    EXPECT_EQ(fi_av_open(domain, &(struct fi_av_attr){0}, table, NULL), 0);
    EXPECT_EQ(fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_CONTEXT}, &queue, NULL), 0);
    EXPECT_EQ(fi_endpoint(domain, offer, &port, NULL), 0);
    EXPECT_EQ(fi_ep_bind(port, &(*table)->fid, 0), 0);
    EXPECT_EQ(fi_ep_bind(port, &queue->fid, FI_TRANSMIT | FI_RECV), 0);
    EXPECT_EQ(fi_enable(port), 0);
    return port;
}

int main(int argc, char **argv) {
    static const size_t lengths[] = {0, 1, 39, 40, 41, 103, 104, 105, 168, 4000, 65640, 100000};
    static uint64_t junk[100000 / sizeof(uint64_t)];
    EXPECT_EQ(argc, 3);
    struct fi_info *offers;
    char problem[1024];
    EXPECT(!fabric_list_offers(&offers));
    struct fi_info *offer =
        offer_choose(offers, &(struct offer_wishes){argv[1], "127.0.0.1", ""}, problem, sizeof problem);
    EXPECT(offer != NULL);
    struct fid_av *table;
    struct fid_ep *port = open_port(offer, &table);
    struct sockaddr_in job = {.sin_family = AF_INET,
                              .sin_port = htons((uint16_t)strtol(argv[2], NULL, 10)),
                              .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    fi_addr_t to;
    EXPECT_EQ(fi_av_insert(table, &job, 1, &to, 0, NULL), 1);

    struct random random = {7};
    struct fi_context2 context;
    for (int i = -1; i < COUNT_OF(lengths); i++) {
        for (int word = 0; word < COUNT_OF(junk); word++) junk[word] = random_bits(&random);
        ssize_t result;
        while ((result = i < 0 ? fi_tsend(port, junk, 8, NULL, to, junk[1], &context)
                               : fi_send(port, junk, lengths[i], NULL, to, &context)) == -FI_EAGAIN)
            has_completed();
        EXPECT_EQ(result, 0);
        while (!has_completed()) continue;
    }
    _Exit(0);
}
