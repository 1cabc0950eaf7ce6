include entry/environment.h

kind filled_info = info where environment_fill
kind info_key = string where check_info_key
kind argument_vector = c "char *%s[]"

Info_create(info: out info) anytime -> info_create
Info_create_env(argc: natural, argv: argument_vector, info: out info) anytime -> environment_describe
Info_dup(info: filled_info, newinfo: out info) anytime -> info_dup
Info_free(info: inout info) anytime -> info_free

Info_set(info: filled_info, key: info_key, value: string) anytime -> info_set
Info_delete(info: filled_info, key: info_key) anytime -> info_delete

Info_get_string(info: filled_info, key: info_key, buflen: inout natural, value: out string if *buflen > 0,
    flag: out logical) anytime -> info_get_string
Info_get(info: filled_info, key: info_key, valuelen: natural, value: out string, flag: out logical) anytime
    -> info_get
Info_get_valuelen(info: filled_info, key: info_key, valuelen: out int, flag: out logical) anytime
    -> info_get_length
Info_get_nkeys(info: filled_info, nkeys: out int) anytime -> nkeys = info_count(info)
Info_get_nthkey(info: filled_info, n: natural, key: out string) anytime -> info_get_key
