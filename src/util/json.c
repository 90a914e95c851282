#include "util/json.h"

#include <inttypes.h>

static void begin_value(struct json *json, const char *key)
{
	if (json->follows_value)
		fputc(',', json->file);
	if (key)
		fprintf(json->file, "\"%s\":", key);
	json->follows_value = true;
}

void json_open(struct json *json, const char *key, char bracket)
{
	begin_value(json, key);
	fputc(bracket, json->file);
	json->follows_value = false;
}

void json_close(struct json *json, char bracket)
{
	fputc(bracket, json->file);
	json->follows_value = true;
}

void json_count(struct json *json, const char *key, uint64_t value)
{
	begin_value(json, key);
	fprintf(json->file, "%" PRIu64, value & INT64_MAX); /* what readers can hold */
}

void json_flag(struct json *json, const char *key, bool value)
{
	begin_value(json, key);
	fputs(value ? "true" : "false", json->file);
}

void json_text(struct json *json, const char *key, const char *value)
{
	begin_value(json, key);
	if (!value || !*value) {
		fputs("null", json->file);
		return;
	}
	fputc('"', json->file);
	for (const unsigned char *at = (const unsigned char *)value; *at; at++) {
		if (*at < ' ' || *at == '"' || *at == '\\')
			fprintf(json->file, "\\u%04x", *at);
		else
			fputc(*at <= '~' ? *at : '?', json->file);
	}
	fputc('"', json->file);
}
