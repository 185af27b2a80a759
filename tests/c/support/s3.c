#include "support/s3.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/codec.h"
#include "support/check.h"

void test_s3_isolate(void) {
    for (size_t i = 0; environ[i];) {
        if (strncmp(environ[i], "AWS_", 4) != 0) {
            i++;
            continue;
        }
        char *name = rt_strndup(environ[i], strcspn(environ[i], "="));
        CHECK(name && unsetenv(name) == 0);
        rt_free(name);
    }
    setenv("AWS_EC2_METADATA_DISABLED", "true", 1);
    setenv("AWS_CONFIG_FILE", "/dev/null", 1);
    setenv("AWS_SHARED_CREDENTIALS_FILE", "/dev/null", 1);
    setenv("no_proxy", "127.0.0.1", 1);
}

int test_loopback_socket(int *port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    CHECK(fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof address) == 0);
    CHECK(getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0);
    *port = ntohs(address.sin_port);
    return fd;
}

rt_storage *test_s3_open(const char *uri, const char *endpoint, ramet_open_options options) {
    const char *all[24] = {"endpoint",          endpoint,      "access_key_id", TEST_S3_KEY,
                           "secret_access_key", TEST_S3_SECRET};
    size_t count = options.credentials ? 2 : 6;
    for (const char *const *more = options.storage_options; more && *more; more++)
        all[count++] = *more;
    all[count] = NULL;
    options.storage_options = all;
    rt_storage_config *config;
    rt_storage *storage;
    CHECK_OK(rt_storage_config_new(&options, &config, &test_err));
    CHECK_OK(rt_storage_open(uri, config, &storage, &test_err));
    rt_unref(config);
    return storage;
}

ramet_status test_s3_note_entry(void *context, const rt_entry *entry, ramet_error *err) {
    rt_put_format(context, "%s:%" PRIu64 " ", entry->key, entry->size);
    return rt_buf_status(context, err);
}
