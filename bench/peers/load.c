/* An open62541 server whose tags give a new value each time they are sampled, and which keeps count of them.
 *
 *   load PORT TAGS CERT.der KEY.der [RECORDING COLUMNS]
 *
 * Tag N is the Float nsu=urn:tagbridge:load;i=N+1. It is a wandering, noisy reading from a 15-bit converter, or
 * plays a column of RECORDING (32-bit floats, row after row). HistoryRead gives the recording's first column at
 * 1 Hz from HISTORY_START, in Unix seconds, in the environment.
 *
 * Each line on stdin is answered with one of JSON: the time now, and for each tag how many changes it sent since
 * the line before, with the least and the greatest. */
#include <fcntl.h>
#include <math.h>
#include <open62541/plugin/certificategroup_default.h>
#include <open62541/plugin/log_stdout.h>
#include <open62541/server.h>
#include <open62541/server_config_default.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

typedef struct {
    double level;
    size_t row;
    float last, least, greatest;
    unsigned changes;
} Tag;

static Tag *tags;
static size_t tag_count, rows, columns;
static const float *recording;

static UA_ByteString read_file(const char *path) {
    FILE *file = fopen(path, "rb");
    UA_ByteString bytes;
    if (!file || fseek(file, 0, SEEK_END) || UA_ByteString_allocBuffer(&bytes, ftell(file)) ||
        fseek(file, 0, SEEK_SET) || fread(bytes.data, 1, bytes.length, file) != bytes.length) {
        perror(path);
        exit(1);
    }
    fclose(file);
    return bytes;
}

/* Roughly normal, with a deviation of 1. */
static double noise(void) { return 2 * (drand48() + drand48() + drand48() - 1.5); }

static float next_value(Tag *tag) {
    size_t n = tag - tags;
    if (recording) return recording[tag->row++ % rows * columns + n % columns];
    tag->level = 0.999 * tag->level + 20 * noise();
    double counts = round(14000 + tag->level + 40 * noise());
    return (float)(counts / 27648 * (10 + n % 97 * 5));
}

static long long now_ms(void) { return (UA_DateTime_now() - UA_DATETIME_UNIX_EPOCH) / UA_DATETIME_MSEC; }

static void fill(UA_DataValue *out, float value, long long unix_ms) {
    UA_Variant_setScalarCopy(&out->value, &value, &UA_TYPES[UA_TYPES_FLOAT]);
    out->sourceTimestamp = UA_DATETIME_UNIX_EPOCH + unix_ms * UA_DATETIME_MSEC;
    out->hasValue = out->hasSourceTimestamp = true;
}

#pragma GCC diagnostic ignored "-Wunused-parameter" /* open62541 sets its callbacks' parameters. */

static UA_StatusCode sample(UA_Server *server, const UA_NodeId *session, void *session_context, const UA_NodeId *node,
                            void *context, UA_Boolean stamped, const UA_NumericRange *range, UA_DataValue *out) {
    Tag *tag = context;
    float value = next_value(tag);
    if (value != tag->last) {
        if (!tag->changes || value < tag->least) tag->least = value;
        if (!tag->changes || value > tag->greatest) tag->greatest = value;
        tag->changes++;
    }
    tag->last = value;
    fill(out, value, now_ms());
    return UA_STATUSCODE_GOOD;
}

static void read_history(UA_Server *server, void *context, const UA_NodeId *session, void *session_context,
                         const UA_RequestHeader *header, const UA_ReadRawModifiedDetails *asked,
                         UA_TimestampsToReturn stamps, UA_Boolean release, size_t count,
                         const UA_HistoryReadValueId *nodes, UA_HistoryReadResponse *response,
                         UA_HistoryData *const *const out) {
    long long origin = atoll(getenv("HISTORY_START"));
    long long first = UA_DateTime_toUnixTime(asked->startTime) - origin;
    long long end = UA_DateTime_toUnixTime(asked->endTime) - origin;
    if (first < 0) first = 0;
    if (end > (long long)rows) end = rows;
    if (asked->numValuesPerNode && end > first + asked->numValuesPerNode) end = first + asked->numValuesPerNode;
    for (size_t n = 0; n < count && first < end; n++) {
        out[n]->dataValuesSize = end - first;
        out[n]->dataValues = UA_Array_new(end - first, &UA_TYPES[UA_TYPES_DATAVALUE]);
        for (long long row = first; row < end; row++)
            fill(&out[n]->dataValues[row - first], recording[row * columns], (origin + row) * 1000);
    }
}

static void report_if_asked(UA_Server *server, void *context) {
    char line;
    ssize_t got = read(STDIN_FILENO, &line, 1);
    if (got == 0) exit(0);
    if (got < 0) return;
    /* A millisecond that no sample has, so that each falls clearly before or after it. */
    usleep(1000);
    fprintf(stderr, "{\"time\":%lld,\"tags\":[", now_ms());
    usleep(1000);
    for (Tag *tag = tags; tag < tags + tag_count; tag++) {
        fprintf(stderr, "%s[%u,%.9g,%.9g]", tag == tags ? "" : ",", tag->changes, tag->least, tag->greatest);
        tag->changes = 0;
    }
    fputs("]}\n", stderr);
    fflush(stderr);
}

static void add_tags(UA_Server *server) {
    UA_UInt16 space = UA_Server_addNamespace(server, "urn:tagbridge:load");
    UA_VariableAttributes attributes = UA_VariableAttributes_default;
    attributes.dataType = UA_TYPES[UA_TYPES_FLOAT].typeId;
    attributes.valueRank = UA_VALUERANK_SCALAR;
    attributes.accessLevel = UA_ACCESSLEVELMASK_READ | UA_ACCESSLEVELMASK_HISTORYREAD;
    attributes.historizing = getenv("HISTORY_START") != NULL;
    UA_NodeId folder = UA_NODEID_NULL;
    for (size_t n = 0; n < tag_count; n++) {
        char name[24];
        snprintf(name, sizeof name, "%zu", n);
        if (n % 100 == 0)
            UA_Server_addObjectNode(server, UA_NODEID_STRING(space, name), UA_NS0ID(OBJECTSFOLDER), UA_NS0ID(ORGANIZES),
                                    UA_QUALIFIEDNAME(space, name), UA_NS0ID(FOLDERTYPE), UA_ObjectAttributes_default,
                                    NULL, &folder);
        tags[n].row = n * 7919;
        UA_Server_addCallbackValueSourceVariableNode(
            server, UA_NODEID_NUMERIC(space, n + 1), folder, UA_NS0ID(ORGANIZES), UA_QUALIFIEDNAME(space, name),
            UA_NS0ID(BASEDATAVARIABLETYPE), attributes, (UA_CallbackValueSource){.read = sample}, &tags[n], NULL);
    }
}

int main(int argc, char **argv) {
    if (argc != 5 && argc != 7) {
        fputs("usage: load PORT TAGS CERT.der KEY.der [RECORDING COLUMNS]\n", stderr);
        return 2;
    }
    tag_count = atol(argv[2]);
    tags = calloc(tag_count, sizeof *tags);
    if (argc == 7) {
        UA_ByteString bytes = read_file(argv[5]);
        recording = (const float *)bytes.data;
        columns = atol(argv[6]);
        rows = bytes.length / sizeof(float) / columns;
    }

    UA_ByteString certificate = read_file(argv[3]), key = read_file(argv[4]);
    UA_ServerConfig config = {.logging = UA_Log_Stdout_new(UA_LOGLEVEL_WARNING)};
    if (UA_ServerConfig_setDefaultWithSecurityPolicies(&config, atoi(argv[1]), &certificate, &key, NULL, 0, NULL, 0, NULL, 0))
        return 1;
    UA_CertificateGroup_AcceptAll(&config.secureChannelPKI);
    UA_CertificateGroup_AcceptAll(&config.sessionPKI);
    char url[40];
    snprintf(url, sizeof url, "opc.tcp://127.0.0.1:%s", argv[1]);
    config.serverUrls[0] = UA_STRING_ALLOC(url);
    config.maxNotificationsPerPublish = 10000;
    if (getenv("HISTORY_START")) {
        config.historizingEnabled = config.accessHistoryDataCapability = true;
        config.historyDatabase.readRaw = read_history;
        config.historyDatabase.context = tags; /* Null would mean that there is no history. */
    }

    UA_Server *server = UA_Server_newWithConfig(&config);
    add_tags(server);
    /* The library logs on stdout, so reports take stderr. */
    setvbuf(stdout, NULL, _IOLBF, 0);
    setvbuf(stderr, NULL, _IOFBF, BUFSIZ);
    fcntl(STDIN_FILENO, F_SETFL, O_NONBLOCK);
    UA_Server_addRepeatedCallback(server, report_if_asked, NULL, 50, NULL);
    return UA_Server_runUntilInterrupt(server) != UA_STATUSCODE_GOOD;
}
