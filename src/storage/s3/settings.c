#include "storage/s3/settings.h"

#include <arpa/inet.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "storage/s3/profile.h"
#include "storage/watch.h"

#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"
#define NAME_CHARACTERS LOWER DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ-._"

enum {
    SECOND_US = 1000000,
    MIN_PART_BYTES = 5 << 20,
    USUAL_PART_BYTES = 8 << 20,
    MAX_PART_BYTES = 1 << 30,
    MAX_TEXT_BYTES = 4096,
    CUSTOMER_KEY_BYTES = 32
};

typedef enum {
    ACCESS_KEY,
    SECRET_KEY,
    SESSION_TOKEN,
    PROFILE,
    REGION,
    ENDPOINT,
    CA_BUNDLE,
    ALLOW_HTTP,
    VIRTUAL_HOSTED,
    SKIP_SIGNATURE,
    CONNECT_TIMEOUT,
    TIMEOUT,
    RETRY_TIMEOUT,
    MAX_RETRIES,
    PART_SIZE,
    RECHECK_AFTER,
    FIPS,
    DUAL_STACK,
    PROXY,
    PROXY_EXCLUDES,
    ENCRYPTION,
    KMS_KEY,
    BUCKET_KEY,
    CUSTOMER_KEY,
    REQUEST_PAYER,
    CHECKSUM,
    EXPRESS,
    SETTING_COUNT
} setting;

/* Options match in any case, and with "aws_" before them. */
static const struct {
    const char *options[2];
    const char *variables[3];
    const char *profile_key;
} names[SETTING_COUNT] = {
    [ACCESS_KEY] = {{"access_key_id"}, {"AWS_ACCESS_KEY_ID"}, "aws_access_key_id"},
    [SECRET_KEY] = {{"secret_access_key"}, {"AWS_SECRET_ACCESS_KEY"}, "aws_secret_access_key"},
    [SESSION_TOKEN] = {{"session_token", "token"}, {"AWS_SESSION_TOKEN"}, "aws_session_token"},
    [PROFILE] = {{"profile"}, {"AWS_PROFILE", "AWS_DEFAULT_PROFILE"}, NULL},
    [REGION] = {{"region", "default_region"}, {"AWS_REGION", "AWS_DEFAULT_REGION"}, "region"},
    [ENDPOINT] = {{"endpoint", "endpoint_url"},
                  {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"},
                  "endpoint_url"},
    [CA_BUNDLE] = {{"ca_bundle"}, {"AWS_CA_BUNDLE"}, "ca_bundle"},
    [ALLOW_HTTP] = {{"allow_http"}, {"AWS_ALLOW_HTTP"}, NULL},
    [VIRTUAL_HOSTED] = {{"virtual_hosted_style_request"},
                        {"AWS_VIRTUAL_HOSTED_STYLE_REQUEST"},
                        NULL},
    [SKIP_SIGNATURE] = {{"skip_signature"}, {"AWS_SKIP_SIGNATURE"}, NULL},
    [CONNECT_TIMEOUT] = {.options = {"connect_timeout"}},
    [TIMEOUT] = {.options = {"timeout", "request_timeout"}},
    [RETRY_TIMEOUT] = {.options = {"retry_timeout", "client_retry_timeout"}},
    [MAX_RETRIES] = {.options = {"max_retries", "client_max_retries"}},
    [PART_SIZE] = {.options = {"part_size"}},
    [RECHECK_AFTER] = {{"recheck_after"}, {"RAMET_S3_RECHECK_AFTER"}, NULL},
    [FIPS] = {{"use_fips_endpoint"}, {"AWS_USE_FIPS_ENDPOINT"}, "use_fips_endpoint"},
    [DUAL_STACK] = {{"use_dualstack_endpoint"},
                    {"AWS_USE_DUALSTACK_ENDPOINT"},
                    "use_dualstack_endpoint"},
    [PROXY] = {.options = {"proxy_url"}},
    [PROXY_EXCLUDES] = {.options = {"proxy_excludes"}},
    [ENCRYPTION] = {{"server_side_encryption"}, {"AWS_SERVER_SIDE_ENCRYPTION"}, NULL},
    [KMS_KEY] = {{"sse_kms_key_id"}, {"AWS_SSE_KMS_KEY_ID"}, NULL},
    [BUCKET_KEY] = {{"sse_bucket_key_enabled"}, {"AWS_SSE_BUCKET_KEY_ENABLED"}, NULL},
    [CUSTOMER_KEY] = {{"sse_customer_key_base64"}, {"AWS_SSE_CUSTOMER_KEY_BASE64"}, NULL},
    [REQUEST_PAYER] = {{"request_payer", "requester_pays"}, {"AWS_REQUEST_PAYER"}, NULL},
    [CHECKSUM] = {.options = {"checksum_algorithm"}},
    [EXPRESS] = {.options = {"s3_express"}},
};

typedef enum { FROM_OPTIONS, FROM_VARIABLES, FROM_PROFILE } source;

/* Parsers remember the first bad value, so a run of them needs one check. */
typedef struct {
    const char *options[SETTING_COUNT];
    rt_s3_profile profile;
    rt_s3_settings *settings;
    ramet_status status;
    ramet_error *err;
} loader;

/* What is set for S3 comes before what is set for all services. */
static const char *value_in_profile(const loader *l, const char *key) {
    if (!key) return NULL;
    char nested[64];
    (void)snprintf(nested, sizeof nested, "s3.%s", key);
    const char *value = rt_s3_profile_get(&l->profile, nested);
    return value ? value : rt_s3_profile_get(&l->profile, key);
}

static const char *value_in(const loader *l, source where, setting which) {
    if (where == FROM_OPTIONS) return l->options[which];
    if (where == FROM_PROFILE) return value_in_profile(l, names[which].profile_key);
    const char *value = NULL;
    for (size_t i = 0; !value && i < RT_COUNT(names->variables) && names[which].variables[i]; i++) {
        value = rt_s3_variable(names[which].variables[i]);
    }
    return value;
}

static const char *value_of(const loader *l, setting which) {
    const char *value = NULL;
    for (source where = FROM_OPTIONS; !value && where <= FROM_PROFILE; where++)
        value = value_in(l, where, which);
    return value;
}

static void refuse(loader *l, setting which, const char *rule) {
    if (l->status == RAMET_OK)
        l->status = rt_fail(l->err, RAMET_INVALID, "the S3 setting %s must be %s",
                            names[which].options[0], rule);
}

static bool get_flag(loader *l, setting which, bool usual) {
    static const char *const words[] = {"false", "true", "0", "1", "no", "yes", "off", "on"};
    const char *text = value_of(l, which);
    for (size_t i = 0; text && i < RT_COUNT(words); i++) {
        if (strcasecmp(text, words[i]) == 0) return i % 2;
    }
    if (text) refuse(l, which, "true or false");
    return usual;
}

static uint64_t get_number(loader *l, setting which, uint64_t usual) {
    const char *text = value_of(l, which);
    if (text && text[strspn(text, DIGITS)]) refuse(l, which, "a whole number");
    return text ? strtoull(text, NULL, 10) : usual;
}

/* strtod() is avoided because it follows the locale. */
static int64_t get_duration(loader *l, setting which, int64_t usual_us) {
    static const struct {
        const char *name;
        double us;
    } units[] = {{"", 1e6},        {"ms", 1e3}, {"s", 1e6},   {"sec", 1e6},
                 {"seconds", 1e6}, {"m", 6e7},  {"min", 6e7}, {"h", 3.6e9}};
    const char *text = value_of(l, which);
    if (!text) return usual_us;
    double number = 0;
    double divisor = 1;
    for (bool fraction = false; (*text >= '0' && *text <= '9') || (*text == '.' && !fraction);
         text++) {
        if (fraction) divisor *= 10;
        if (*text == '.') {
            fraction = true;
        } else {
            number = 10 * number + (*text - '0');
        }
    }
    text += strspn(text, " ");
    for (size_t i = 0; i < RT_COUNT(units); i++) {
        double us = number / divisor * units[i].us;
        if (strcmp(text, units[i].name) == 0 && us >= 1e3 && us <= 1e12) return (int64_t)us;
    }
    refuse(l, which, "a duration, such as 30s or 500ms");
    return 0;
}

/* Moves text from rt_format() into the arena. Gives "" if memory ran out. */
static const char *keep(loader *l, char *text) {
    const char *copy = text ? rt_arena_copy(&l->settings->arena, rt_str(text)) : NULL;
    rt_free(text);
    if (!copy && l->status == RAMET_OK) l->status = rt_no_memory(l->err);
    return copy ? copy : "";
}

static ramet_status take_option(loader *l, const char *name, const char *value) {
    const char *bare = strncasecmp(name, "aws_", 4) == 0 ? name + 4 : name;
    /* A clone or a reference may lead to another cloud, with the same options. */
    if (strncasecmp(name, "google_", 7) == 0 || strncasecmp(name, "azure_", 6) == 0)
        return RAMET_OK;
    rt_suggest suggest = {.wanted = bare};
    for (setting which = 0; which < SETTING_COUNT; which++) {
        for (size_t i = 0; i < RT_COUNT(names->options) && names[which].options[i]; i++) {
            if (strcasecmp(bare, names[which].options[i]) == 0) {
                if (*value) l->options[which] = value;
                return RAMET_OK;
            }
            rt_suggest_offer(&suggest, names[which].options[i]);
        }
    }
    rt_error_set(l->err, "there is no storage option \"%s\"", name);
    rt_suggest_finish(&suggest, l->err);
    return RAMET_INVALID;
}

static ramet_status parse_uri(loader *l, const char *uri) {
    rt_s3_settings *s = l->settings;
    const char *bucket = strncmp(uri, "s3://", 5) == 0 ? uri + 5 : "";
    size_t bucket_len = strspn(bucket, NAME_CHARACTERS);
    const char *rest = bucket + bucket_len;
    size_t len = strnlen(uri, 2048);
    if (!bucket_len || (*rest && *rest != '/') || uri[len]) {
        return rt_fail(
            l->err, RAMET_INVALID,
            "an S3 location has the form s3://bucket/prefix; keys go in the storage options");
    }
    while (uri[len - 1] == '/') len--;
    s->uri = keep(l, rt_strndup(uri, len));
    s->bucket = keep(l, rt_strndup(bucket, bucket_len));
    if (l->status != RAMET_OK) return l->status;
    if (!rt_path_sound(s->uri + 5))
        return rt_fail(l->err, RAMET_INVALID, "%s has an empty, \".\" or \"..\" part", s->uri);
    rest = s->uri + (rest - uri);
    s->prefix = *rest ? keep(l, rt_format("%s/", rest + 1)) : "";
    return l->status;
}

static bool ends_with(const char *text, const char *end) {
    size_t len = strlen(text);
    return len >= strlen(end) && strcmp(text + len - strlen(end), end) == 0;
}

static bool is_loopback(const char *host) {
    char name[INET_ADDRSTRLEN + 1];
    struct in_addr address;
    (void)snprintf(name, sizeof name, "%.*s", (int)strcspn(host, ":/"), host);
    return strcmp(name, "localhost") == 0 || strncmp(host, "[::1]", 5) == 0 ||
           (inet_pton(AF_INET, name, &address) == 1 && ntohl(address.s_addr) >> 24 == 127);
}

static void find_endpoint(loader *l) {
    rt_s3_settings *s = l->settings;
    const char *endpoint = value_of(l, ENDPOINT);
    /* AWS's certificates do not cover a bucket with a dot in its name. */
    bool suits_host = !s->bucket[strspn(s->bucket, LOWER DIGITS "-")];
    const char *style = value_in_profile(l, "addressing_style");
    bool wanted = style && strcmp(style, "auto") != 0 ? strcmp(style, "virtual") == 0 : !endpoint;
    bool virtual_host = get_flag(l, VIRTUAL_HOSTED, wanted && suits_host);
    if (!endpoint) {
        endpoint =
            keep(l, rt_format("s3%s%s.%s.amazonaws.com%s", get_flag(l, FIPS, false) ? "-fips" : "",
                              get_flag(l, DUAL_STACK, false) ? ".dualstack" : "", s->region,
                              strncmp(s->region, "cn-", 3) == 0 ? ".cn" : ""));
    }
    bool plain = strncasecmp(endpoint, "http://", 7) == 0;
    bool has_scheme = plain || strncasecmp(endpoint, "https://", 8) == 0;
    const char *host = endpoint + (has_scheme ? strcspn(endpoint, ":") + strlen("://") : 0);
    int host_len = (int)strspn(host, NAME_CHARACTERS ":[]");
    const char *path = host + host_len;
    int path_len = (int)strspn(path, NAME_CHARACTERS "/");
    if (!host_len || path[path_len] || host[host_len - 1] == ':')
        refuse(l, ENDPOINT, "a URL such as https://host:port, without a user or a query");
    if (!get_flag(l, ALLOW_HTTP, is_loopback(host)) && plain)
        refuse(l, ALLOW_HTTP, "true to use an http:// endpoint, which is not encrypted");
    while (path_len && path[path_len - 1] == '/') path_len--;

    size_t bucket_len = strlen(s->bucket);
    bool add_bucket =
        virtual_host && !(value_of(l, ENDPOINT) && strncmp(host, s->bucket, bucket_len) == 0 &&
                          host[bucket_len] == '.');
    s->host = keep(l, rt_format("%s%s%.*s", add_bucket ? s->bucket : "", add_bucket ? "." : "",
                                host_len, host));
    s->equal_parts = ends_with(s->host, ".r2.cloudflarestorage.com");
    s->origin = keep(l, rt_format("%s://%s", plain ? "http" : "https", s->host));
    s->bucket_path = keep(l, rt_format("%.*s%s%s", path_len, path, virtual_host ? "" : "/",
                                       virtual_host ? "" : s->bucket));
}

/* libcurl knows only the path of the distribution that built it, and a wheel travels. */
static void find_ca_bundle(loader *l) {
    static const char *const usual[] = {"/etc/ssl/certs/ca-certificates.crt",
                                        "/etc/pki/tls/certs/ca-bundle.crt",
                                        "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
                                        "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};
    const char *path = value_of(l, CA_BUNDLE);
    if (path && access(path, R_OK) != 0) refuse(l, CA_BUNDLE, "a file that can be read");
    if (!path) path = rt_s3_variable("SSL_CERT_FILE");
    for (size_t i = 0; !path && i < RT_COUNT(usual); i++) {
        if (access(usual[i], R_OK) == 0) path = usual[i];
    }
    if (path && l->status == RAMET_OK && strncmp(l->settings->origin, "https:", 6) == 0)
        l->status = rt_trust_open(path, &l->settings->trust, l->err);
}

static bool is_printable(const char *text, size_t capacity) {
    size_t len = 0;
    while (len < capacity && text[len] > ' ' && text[len] < 0x7f) len++;
    return len < capacity && !text[len];
}

/* A copy that is fit for a header, or NULL. */
static const char *get_text(loader *l, setting which) {
    const char *text = value_of(l, which);
    if (!text) return NULL;
    if (which != PROXY_EXCLUDES && !is_printable(text, MAX_TEXT_BYTES))
        refuse(l, which, "one line of ASCII, without spaces");
    return keep(l, rt_strdup(text));
}

static void find_route(loader *l) {
    rt_s3_settings *s = l->settings;
    find_endpoint(l);
    find_ca_bundle(l);
    s->proxy = get_text(l, PROXY);
    s->proxy_excludes = get_text(l, PROXY_EXCLUDES);
    s->route = rt_hash64(s->origin, strlen(s->origin), s->trust ? s->trust->name.low : 0);
    if (s->proxy) s->route = rt_hash64(s->proxy, strlen(s->proxy), s->route);
}

static void find_customer_key(loader *l) {
    rt_s3_settings *s = l->settings;
    const char *text = s->customer_key;
    uint8_t key[CUSTOMER_KEY_BYTES + 1]; /* With the byte that the padding stands for. */
    if (!text || strlen(text) != sizeof key / 3 * 4 || strchr(text, '=') != strchr(text, 0) - 1 ||
        EVP_DecodeBlock(key, (const uint8_t *)text, (int)strlen(text)) != sizeof key ||
        !rt_s3_md5((rt_bytes){key, CUSTOMER_KEY_BYTES}, &s->customer_key_md5))
        refuse(l, CUSTOMER_KEY, "32 bytes in base 64");
    explicit_bzero(key, sizeof key);
}

/* A key says what kind of encryption is meant, so that none is ever ignored. */
static void find_encryption(loader *l) {
    static const char *const kinds[] = {"AES256", "aws:kms", "aws:kms:dsse", "sse-c"};
    enum { BY_S3, BY_KMS, BY_KMS_TWICE, BY_CUSTOMER };
    rt_s3_settings *s = l->settings;
    s->kms_key_id = get_text(l, KMS_KEY);
    s->customer_key = get_text(l, CUSTOMER_KEY);
    if (value_of(l, BUCKET_KEY)) s->bucket_key = get_flag(l, BUCKET_KEY, false) ? "true" : "false";
    const char *name = value_of(l, ENCRYPTION);
    if (!name && !s->kms_key_id && !s->customer_key) return;
    size_t kind = name ? BY_S3 : s->kms_key_id ? BY_KMS : BY_CUSTOMER;
    while (name && kind < RT_COUNT(kinds) && strcasecmp(name, kinds[kind]) != 0) kind++;
    if (kind == RT_COUNT(kinds)) {
        refuse(l, ENCRYPTION, "AES256, aws:kms, aws:kms:dsse or sse-c");
    } else if (s->kms_key_id && kind != BY_KMS && kind != BY_KMS_TWICE) {
        refuse(l, ENCRYPTION, "aws:kms or aws:kms:dsse to use sse_kms_key_id");
    } else if (kind == BY_CUSTOMER) {
        find_customer_key(l);
    } else if (s->customer_key) {
        refuse(l, ENCRYPTION, "sse-c to use sse_customer_key_base64");
    } else {
        s->encryption = kinds[kind];
    }
}

static void find_bucket_rules(loader *l) {
    rt_s3_settings *s = l->settings;
    const char *payer = value_of(l, REQUEST_PAYER);
    s->requester_pays =
        (payer && strcasecmp(payer, "requester") == 0) || get_flag(l, REQUEST_PAYER, false);
    const char *checksum = value_of(l, CHECKSUM);
    s->checksums = checksum != NULL;
    if (checksum && strcasecmp(checksum, "sha256") != 0 && strcasecmp(checksum, "md5") != 0)
        refuse(l, CHECKSUM, "sha256 or md5");
    bool directory = get_flag(l, EXPRESS, false) || ends_with(s->bucket, "--x-s3") ||
                     ends_with(s->bucket, "--xa-s3");
    if (directory && l->status == RAMET_OK) {
        l->status = rt_fail(l->err, RAMET_UNSUPPORTED,
                            "%s is in a directory bucket (S3 Express), which lists objects out of "
                            "order; use a general purpose bucket",
                            s->uri);
    }
}

bool rt_s3_credentials_sound(const ramet_credentials *credentials) {
    return credentials->access_key_id[0] &&
           is_printable(credentials->access_key_id, sizeof credentials->access_key_id) &&
           credentials->secret_access_key[0] &&
           memchr(credentials->secret_access_key, 0, sizeof credentials->secret_access_key) &&
           is_printable(credentials->session_token, sizeof credentials->session_token);
}

/* Text that is too long is left without its terminator, and so found unsound. */
static void copy_key(char *dst, size_t capacity, const char *text) {
    if (text) memcpy(dst, text, strnlen(text, capacity));
}

/* The keys and the token are a set, so they all come from one source, unless the token
 * alone is an option. */
static ramet_status take_keys(loader *l, source where) {
    static const char *const sources[] = {"storage options", "AWS_* variables", "AWS profile"};
    ramet_credentials *keys = &l->settings->credentials;
    copy_key(keys->access_key_id, sizeof keys->access_key_id, value_in(l, where, ACCESS_KEY));
    copy_key(keys->secret_access_key, sizeof keys->secret_access_key,
             value_in(l, where, SECRET_KEY));
    copy_key(keys->session_token, sizeof keys->session_token,
             value_in(l, l->options[SESSION_TOKEN] ? FROM_OPTIONS : where, SESSION_TOKEN));
    if (rt_s3_credentials_sound(keys)) return RAMET_OK;
    return rt_fail(l->err, RAMET_INVALID,
                   "the S3 credentials in the %s are incomplete or malformed: give both an access "
                   "key id and a secret access key",
                   sources[where]);
}

static ramet_status find_credentials(loader *l, bool has_callback) {
    rt_s3_settings *s = l->settings;
    if (s->anonymous) return RAMET_OK;
    for (source where = FROM_OPTIONS; where <= FROM_PROFILE; where++) {
        bool passed_over = (where == FROM_VARIABLES && l->options[PROFILE]) ||
                           (where == FROM_PROFILE && rt_s3_profile_get(&l->profile, "role_arn"));
        if (!passed_over && (value_in(l, where, ACCESS_KEY) || value_in(l, where, SECRET_KEY)))
            return take_keys(l, where);
        s->use_callback = has_callback;
        if (has_callback) return RAMET_OK;
    }
    return rt_fail(l->err, RAMET_INVALID,
                   "there are no S3 credentials for %s: set AWS_ACCESS_KEY_ID and "
                   "AWS_SECRET_ACCESS_KEY, or put keys in the storage options or a profile. "
                   "Roles and single sign-on need a credentials callback, and a public bucket "
                   "needs skip_signature=true",
                   s->uri);
}

static ramet_status load_profile(loader *l) {
    const char *name = value_of(l, PROFILE);
    ramet_status status =
        rt_s3_profile_load(name ? name : "default", &l->settings->arena, &l->profile, l->err);
    if (status != RAMET_OK || l->profile.found || !name || strcmp(name, "default") == 0)
        return status;
    return rt_fail(l->err, RAMET_INVALID,
                   "the AWS profile \"%s\" is in neither the credentials file nor the config file",
                   name);
}

ramet_status rt_s3_settings_load(const char *uri, const rt_storage_config *config,
                                 rt_s3_settings *settings, ramet_error *err) {
    loader l = {.settings = settings, .err = err};
    ramet_status status = parse_uri(&l, uri);
    for (char **option = config ? config->options : NULL; option && *option && status == RAMET_OK;
         option += 2) {
        status = take_option(&l, option[0], option[1]);
    }
    if (status == RAMET_OK) status = load_profile(&l);
    if (status != RAMET_OK) return status;

    const char *region = value_of(&l, REGION);
    settings->region = keep(&l, rt_strdup(region ? region : "us-east-1"));
    if (region && region[strspn(region, NAME_CHARACTERS)])
        refuse(&l, REGION, "a name such as eu-west-1");
    find_route(&l);
    find_encryption(&l);
    find_bucket_rules(&l);
    settings->anonymous = get_flag(&l, SKIP_SIGNATURE, false);
    settings->connect_timeout_us = get_duration(&l, CONNECT_TIMEOUT, 5 * SECOND_US);
    settings->stall_timeout_us = get_duration(&l, TIMEOUT, 15 * SECOND_US);
    settings->retry_timeout_us = get_duration(&l, RETRY_TIMEOUT, 40 * SECOND_US);
    settings->watch_us = get_duration(&l, RECHECK_AFTER, RT_WATCH_US);
    settings->max_retries = get_number(&l, MAX_RETRIES, UINT64_MAX);
    settings->part_bytes = get_number(&l, PART_SIZE, USUAL_PART_BYTES);
    if (settings->part_bytes < MIN_PART_BYTES || settings->part_bytes > MAX_PART_BYTES)
        refuse(&l, PART_SIZE, "from 5 MiB to 1 GiB, in bytes");
    return l.status == RAMET_OK ? find_credentials(&l, config && config->credentials) : l.status;
}

void rt_s3_settings_release(rt_s3_settings *settings) {
    rt_unref(settings->trust);
    rt_arena_release(&settings->arena);
    explicit_bzero(settings, sizeof *settings);
}
