--
-- PostgreSQL database dump
--

\restrict c0NdTejE1w1fO5yB29CkAY7YUZ1QkyKEYsc8SFo7fWfonahNnyPhxBknWtWBcjV

-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: dbos; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA dbos;


--
-- Name: enqueue_workflow(text, text, json[], json, text, text, text, text, bigint, bigint, text, integer, text, text, text, bigint, text, text, text); Type: FUNCTION; Schema: dbos; Owner: -
--

CREATE FUNCTION dbos.enqueue_workflow(workflow_name text, queue_name text, positional_args json[] DEFAULT ARRAY[]::json[], named_args json DEFAULT '{}'::json, class_name text DEFAULT NULL::text, config_name text DEFAULT NULL::text, workflow_id text DEFAULT NULL::text, app_version text DEFAULT NULL::text, timeout_ms bigint DEFAULT NULL::bigint, deadline_epoch_ms bigint DEFAULT NULL::bigint, deduplication_id text DEFAULT NULL::text, priority integer DEFAULT NULL::integer, queue_partition_key text DEFAULT NULL::text, authenticated_user text DEFAULT NULL::text, authenticated_roles text DEFAULT NULL::text, delay_until_epoch_ms bigint DEFAULT NULL::bigint, application_name text DEFAULT NULL::text, object_name text DEFAULT NULL::text, object_id text DEFAULT NULL::text) RETURNS text
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    v_workflow_id TEXT;
    v_serialized_inputs TEXT;
    v_owner_xid TEXT;
    v_recovery_attempts INT4 := 0;
    v_priority INT4;
    v_status TEXT;
BEGIN

    -- Validate required parameters
    IF workflow_name IS NULL OR workflow_name = '' THEN
        RAISE EXCEPTION 'Workflow name cannot be null or empty';
    END IF;
    IF queue_name IS NULL OR queue_name = '' THEN
        RAISE EXCEPTION 'Queue name cannot be null or empty';
    END IF;
    IF named_args IS NOT NULL AND jsonb_typeof(named_args::jsonb) != 'object' THEN
        RAISE EXCEPTION 'Named args must be a JSON object';
    END IF;
    IF workflow_id IS NOT NULL AND workflow_id = '' THEN
        RAISE EXCEPTION 'Workflow ID cannot be an empty string if provided.';
    END IF;
    IF delay_until_epoch_ms IS NOT NULL AND delay_until_epoch_ms < 0 THEN
        RAISE EXCEPTION 'delay_until_epoch_ms must be >= 0';
    END IF;
    IF (object_name IS NULL) != (object_id IS NULL) THEN
        RAISE EXCEPTION 'object_name and object_id must be given together';
    END IF;
    IF object_name = '' OR object_id = '' THEN
        RAISE EXCEPTION 'object_name and object_id cannot be empty strings';
    END IF;
    IF object_name IS NOT NULL AND (class_name IS NOT NULL OR config_name IS NOT NULL) THEN
        RAISE EXCEPTION 'object_name and object_id cannot be combined with class_name or config_name';
    END IF;

    v_workflow_id := COALESCE(workflow_id, gen_random_uuid()::TEXT);
    v_owner_xid := gen_random_uuid()::TEXT;
    v_priority := COALESCE(priority, 0);
    v_serialized_inputs := json_build_object(
        'positionalArgs', positional_args,
        'namedArgs', named_args
    )::TEXT;
    v_status := CASE WHEN delay_until_epoch_ms IS NULL THEN 'ENQUEUED' ELSE 'DELAYED' END;

    INSERT INTO "dbos".workflow_status (
        workflow_uuid, status,
        name, class_name, config_name,
        queue_name, deduplication_id, priority, queue_partition_key,
        application_version,
        recovery_attempts,
        workflow_timeout_ms, workflow_deadline_epoch_ms,
        parent_workflow_id, owner_xid, serialization,
        authenticated_user, authenticated_roles,
        delay_until_epoch_ms, application_name,
        object_name, object_id
    ) VALUES (
        v_workflow_id, v_status,
        workflow_name, class_name, config_name,
        queue_name, deduplication_id, v_priority, queue_partition_key,
        app_version,
        v_recovery_attempts,
        timeout_ms, deadline_epoch_ms,
        NULL, v_owner_xid, 'portable_json',
        authenticated_user, authenticated_roles,
        delay_until_epoch_ms, application_name,
        object_name, object_id
    )
    ON CONFLICT (workflow_uuid)
    DO UPDATE SET
        updated_at = EXCLUDED.updated_at;

    INSERT INTO "dbos".workflow_input (
        workflow_uuid, inputs
    ) VALUES (
        v_workflow_id, v_serialized_inputs
    )
    ON CONFLICT (workflow_uuid) DO NOTHING;

    RETURN v_workflow_id;

EXCEPTION
    WHEN unique_violation THEN
        RAISE EXCEPTION 'DBOS queue duplicated'
            USING DETAIL = format('Workflow %s with queue %s and deduplication ID %s already exists', v_workflow_id, queue_name, deduplication_id),
                ERRCODE = 'unique_violation';
END;
$$;


--
-- Name: send_message(text, json, text, text); Type: FUNCTION; Schema: dbos; Owner: -
--

CREATE FUNCTION dbos.send_message(destination_id text, message json, topic text DEFAULT NULL::text, message_id text DEFAULT NULL::text) RETURNS void
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
DECLARE
    v_topic TEXT := COALESCE(topic, '__null__topic__');
    v_message_id TEXT := COALESCE(message_id, gen_random_uuid()::TEXT);
BEGIN
    INSERT INTO "dbos".notifications (
        destination_uuid, topic, message, message_uuid, serialization
    ) VALUES (
        destination_id, v_topic, message, v_message_id, 'portable_json'
    )
    ON CONFLICT (message_uuid) DO NOTHING;
    UPDATE "dbos".workflow_status
    -- Status is tested in SET, not WHERE, so the planner cannot scan idx_workflow_status_suspended.
    SET delay_until_epoch_ms = CASE WHEN status = 'SUSPENDED' THEN 0 ELSE delay_until_epoch_ms END
    WHERE workflow_uuid = destination_id
        AND suspend_key = v_topic;
EXCEPTION
    WHEN foreign_key_violation THEN
        RAISE EXCEPTION 'DBOS non-existent workflow'
            USING DETAIL = format('Destination workflow %s does not exist', destination_id),
                ERRCODE = 'foreign_key_violation';
END;
$$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: application_versions; Type: TABLE; Schema: dbos; Owner: -
--

CREATE TABLE dbos.application_versions (
    version_id text NOT NULL,
    version_name text NOT NULL,
    version_timestamp bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL,
    created_at bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL,
    application_name text
);


--
-- Name: dbos_migrations; Type: TABLE; Schema: dbos; Owner: -
--

CREATE TABLE dbos.dbos_migrations (
    version bigint NOT NULL
);


--
-- Name: durable_object_state; Type: TABLE; Schema: dbos; Owner: -
--

CREATE TABLE dbos.durable_object_state (
    application_name text NOT NULL,
    object_name text NOT NULL,
    object_id text NOT NULL,
    key text NOT NULL,
    value text NOT NULL,
    serialization text,
    updated_at bigint DEFAULT ((EXTRACT(epoch FROM clock_timestamp()) * 1000.0))::bigint NOT NULL
);


--
-- Name: event_dispatch_kv; Type: TABLE; Schema: dbos; Owner: -
--

CREATE TABLE dbos.event_dispatch_kv (
    service_name text NOT NULL,
    workflow_fn_name text NOT NULL,
    key text NOT NULL,
    value text,
    update_seq numeric(38,0),
    update_time numeric(38,15)
);


--
-- Name: external_objects; Type: TABLE; Schema: dbos; Owner: -
--

CREATE TABLE dbos.external_objects (
    object_key text NOT NULL,
    store_id text NOT NULL,
    workflow_uuid text NOT NULL,
    created_at bigint NOT NULL
);


--
-- Name: notifications; Type: TABLE; Schema: dbos; Owner: -
--

CREATE TABLE dbos.notifications (
    message_uuid text DEFAULT gen_random_uuid() NOT NULL,
    destination_uuid text NOT NULL,
    topic text,
    message text NOT NULL,
    created_at_epoch_ms bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL,
    serialization text,
    consumed boolean DEFAULT false NOT NULL,
    consumed_by_function_id integer
);


--
-- Name: operation_outputs; Type: TABLE; Schema: dbos; Owner: -
--

CREATE TABLE dbos.operation_outputs (
    workflow_uuid text NOT NULL,
    function_id integer NOT NULL,
    function_name text DEFAULT ''::text NOT NULL,
    output text,
    error text,
    child_workflow_id text,
    started_at_epoch_ms bigint,
    completed_at_epoch_ms bigint,
    serialization text,
    application_name text,
    retention_timestamp bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL
);


--
-- Name: queues; Type: TABLE; Schema: dbos; Owner: -
--

CREATE TABLE dbos.queues (
    queue_id text DEFAULT (gen_random_uuid())::text NOT NULL,
    name text NOT NULL,
    concurrency integer,
    worker_concurrency integer,
    rate_limit_max integer,
    rate_limit_period_sec double precision,
    priority_enabled boolean DEFAULT false NOT NULL,
    partition_queue boolean DEFAULT false NOT NULL,
    polling_interval_sec double precision DEFAULT 1.0 NOT NULL,
    created_at bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL,
    updated_at bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL,
    application_name text,
    partition_concurrency integer,
    partition_worker_concurrency integer,
    partition_rate_limit_max integer,
    partition_rate_limit_period_sec double precision
);


--
-- Name: streams; Type: TABLE; Schema: dbos; Owner: -
--

CREATE TABLE dbos.streams (
    workflow_uuid text NOT NULL,
    key text NOT NULL,
    value text NOT NULL,
    "offset" integer NOT NULL,
    function_id integer DEFAULT 0 NOT NULL,
    serialization text
);


--
-- Name: workflow_events; Type: TABLE; Schema: dbos; Owner: -
--

CREATE TABLE dbos.workflow_events (
    workflow_uuid text NOT NULL,
    key text NOT NULL,
    value text NOT NULL,
    serialization text
);


--
-- Name: workflow_events_history; Type: TABLE; Schema: dbos; Owner: -
--

CREATE TABLE dbos.workflow_events_history (
    workflow_uuid text NOT NULL,
    function_id integer NOT NULL,
    key text NOT NULL,
    value text NOT NULL,
    serialization text
);


--
-- Name: workflow_input; Type: TABLE; Schema: dbos; Owner: -
--

CREATE TABLE dbos.workflow_input (
    workflow_uuid text NOT NULL,
    inputs text,
    retention_timestamp bigint DEFAULT ((EXTRACT(epoch FROM clock_timestamp()) * 1000.0))::bigint NOT NULL
);


--
-- Name: workflow_output; Type: TABLE; Schema: dbos; Owner: -
--

CREATE TABLE dbos.workflow_output (
    workflow_uuid text NOT NULL,
    output text,
    error text,
    retention_timestamp bigint DEFAULT ((EXTRACT(epoch FROM now()) * 1000.0))::bigint NOT NULL
);


--
-- Name: workflow_schedules; Type: TABLE; Schema: dbos; Owner: -
--

CREATE TABLE dbos.workflow_schedules (
    schedule_id text NOT NULL,
    schedule_name text NOT NULL,
    workflow_name text NOT NULL,
    workflow_class_name text,
    schedule text NOT NULL,
    status text DEFAULT 'ACTIVE'::text NOT NULL,
    context text NOT NULL,
    last_fired_at text,
    automatic_backfill boolean DEFAULT false NOT NULL,
    cron_timezone text,
    queue_name text,
    application_name text,
    object_name text,
    object_id text,
    queue_partition_key text
);


--
-- Name: workflow_status; Type: TABLE; Schema: dbos; Owner: -
--

CREATE TABLE dbos.workflow_status (
    workflow_uuid text NOT NULL,
    status text,
    name text,
    authenticated_user text,
    assumed_role text,
    authenticated_roles text,
    request text,
    output text,
    error text,
    executor_id text,
    created_at bigint DEFAULT ((EXTRACT(epoch FROM clock_timestamp()) * 1000.0))::bigint NOT NULL,
    updated_at bigint DEFAULT ((EXTRACT(epoch FROM clock_timestamp()) * 1000.0))::bigint NOT NULL,
    application_version text,
    application_id text,
    class_name character varying(255) DEFAULT NULL::character varying,
    config_name character varying(255) DEFAULT NULL::character varying,
    recovery_attempts bigint DEFAULT 0,
    queue_name text,
    workflow_timeout_ms bigint,
    workflow_deadline_epoch_ms bigint,
    inputs text,
    started_at_epoch_ms bigint,
    deduplication_id text,
    priority integer DEFAULT 0 NOT NULL,
    queue_partition_key text,
    forked_from text,
    owner_xid text,
    parent_workflow_id text,
    serialization text,
    delay_until_epoch_ms bigint,
    was_forked_from boolean DEFAULT false NOT NULL,
    rate_limited boolean DEFAULT false NOT NULL,
    completed_at bigint,
    attributes jsonb,
    schedule_name text,
    debounce_deadline_epoch_ms bigint,
    is_debounced boolean DEFAULT false NOT NULL,
    application_name text,
    creator_xid text,
    suspend_key text,
    archive_pending boolean,
    result_waiter_ids text[],
    object_name text,
    object_id text
);


--
-- Name: fleet_assets; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fleet_assets (
    id text NOT NULL,
    tenant text NOT NULL,
    created_at timestamp without time zone NOT NULL,
    environment text,
    device text,
    local_id text,
    kind text,
    name text,
    path text,
    state text,
    content text,
    owner text,
    category text,
    reason text,
    guarded boolean,
    is_present boolean,
    is_quarantined boolean,
    details json,
    facts json,
    suggestion json,
    seen_at timestamp without time zone,
    dismissed_until timestamp without time zone
);


--
-- Name: fleet_audit; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fleet_audit (
    id bigint NOT NULL,
    tenant text NOT NULL,
    created_at timestamp without time zone NOT NULL,
    actor text,
    actor_name text,
    action text,
    kind text,
    subject text,
    details json
);


--
-- Name: fleet_audit_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.fleet_audit_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: fleet_audit_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.fleet_audit_id_seq OWNED BY public.fleet_audit.id;


--
-- Name: fleet_bindings; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fleet_bindings (
    id text NOT NULL,
    tenant text NOT NULL,
    created_at timestamp without time zone NOT NULL,
    environment text,
    asset text,
    backend text,
    state text,
    device text,
    agent text,
    gateway text,
    sandbox text,
    sandbox_id text,
    original text,
    problem text,
    expected json,
    rules json,
    read_at timestamp without time zone
);


--
-- Name: fleet_changes; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fleet_changes (
    id text NOT NULL,
    tenant text NOT NULL,
    created_at timestamp without time zone NOT NULL,
    policy text,
    name text,
    kind text,
    state text,
    base text,
    follows text,
    digest text,
    reason text,
    request text,
    proposer text,
    approver text,
    reviewer text,
    content json,
    stages json,
    authors json,
    stage bigint,
    is_high_risk boolean,
    is_break_glass boolean,
    deployed_at timestamp without time zone,
    review_due_at timestamp without time zone
);


--
-- Name: fleet_codes; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fleet_codes (
    id text NOT NULL,
    tenant text NOT NULL,
    created_at timestamp without time zone NOT NULL,
    environment text,
    digest text,
    owner text,
    device text,
    expires_at timestamp without time zone
);


--
-- Name: fleet_devices; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fleet_devices (
    id text NOT NULL,
    tenant text NOT NULL,
    created_at timestamp without time zone NOT NULL,
    environment text,
    name text,
    system text,
    version text,
    owner text,
    state text,
    key text,
    fleet_key text,
    report text,
    problem text,
    bundle text,
    chain text,
    head text,
    task text,
    upload text,
    must_rotate boolean,
    is_silent boolean,
    sent bigint,
    offers bigint,
    serial bigint,
    confirmed_serial bigint,
    receipts bigint,
    unproven bigint,
    seen_at timestamp without time zone,
    task_expires_at timestamp without time zone,
    scanned_at timestamp without time zone,
    hosts json
);


--
-- Name: fleet_environments; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fleet_environments (
    id text NOT NULL,
    tenant text NOT NULL,
    created_at timestamp without time zone NOT NULL,
    name text,
    mode text
);


--
-- Name: fleet_findings; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fleet_findings (
    id text NOT NULL,
    tenant text NOT NULL,
    created_at timestamp without time zone NOT NULL,
    key text,
    rule text,
    severity text,
    state text,
    title text,
    detail text,
    device text,
    asset text,
    owner text,
    reason text,
    updated_at timestamp without time zone,
    accepted_until timestamp without time zone
);


--
-- Name: fleet_holds; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fleet_holds (
    id text NOT NULL,
    tenant text NOT NULL,
    created_at timestamp without time zone NOT NULL,
    number bigint,
    device text,
    digest text,
    agent text,
    tool text,
    state text,
    expires_at timestamp without time zone,
    sealed bytea
);


--
-- Name: fleet_outbox; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fleet_outbox (
    id bigint NOT NULL,
    tenant text NOT NULL,
    created_at timestamp without time zone NOT NULL,
    event json,
    tries bigint,
    due_at timestamp without time zone
);


--
-- Name: fleet_outbox_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.fleet_outbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: fleet_outbox_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.fleet_outbox_id_seq OWNED BY public.fleet_outbox.id;


--
-- Name: fleet_policies; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fleet_policies (
    id text NOT NULL,
    tenant text NOT NULL,
    created_at timestamp without time zone NOT NULL,
    environment text,
    name text,
    backend text,
    state text,
    live text,
    latest text,
    content json,
    problems json,
    authors json
);


--
-- Name: fleet_schedules; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fleet_schedules (
    id text NOT NULL,
    tenant text NOT NULL,
    created_at timestamp without time zone NOT NULL,
    device text,
    digest text,
    state text,
    every_seconds bigint,
    folders json
);


--
-- Name: fleet_targets; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fleet_targets (
    id text NOT NULL,
    tenant text NOT NULL,
    created_at timestamp without time zone NOT NULL,
    change text,
    policy text,
    device text,
    binding text,
    name text,
    state text,
    detail text,
    agents json,
    withdraws boolean,
    is_current boolean,
    stage bigint,
    confirmed_at timestamp without time zone
);


--
-- Name: fleet_users; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fleet_users (
    id text NOT NULL,
    tenant text NOT NULL,
    created_at timestamp without time zone NOT NULL,
    subject text,
    roles json
);


--
-- Name: fleet_version; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.fleet_version (
    version_num character varying(32) NOT NULL
);


--
-- Name: fleet_audit id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fleet_audit ALTER COLUMN id SET DEFAULT nextval('public.fleet_audit_id_seq'::regclass);


--
-- Name: fleet_outbox id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fleet_outbox ALTER COLUMN id SET DEFAULT nextval('public.fleet_outbox_id_seq'::regclass);


--
-- Data for Name: application_versions; Type: TABLE DATA; Schema: dbos; Owner: -
--

COPY dbos.application_versions (version_id, version_name, version_timestamp, created_at, application_name) FROM stdin;
1cdc8a13-9bd5-47c1-86fa-cf94ec4f1a58	1	1798606462251	1798606462251	remit
\.


--
-- Data for Name: dbos_migrations; Type: TABLE DATA; Schema: dbos; Owner: -
--

COPY dbos.dbos_migrations (version) FROM stdin;
142
\.


--
-- Data for Name: durable_object_state; Type: TABLE DATA; Schema: dbos; Owner: -
--

COPY dbos.durable_object_state (application_name, object_name, object_id, key, value, serialization, updated_at) FROM stdin;
\.


--
-- Data for Name: event_dispatch_kv; Type: TABLE DATA; Schema: dbos; Owner: -
--

COPY dbos.event_dispatch_kv (service_name, workflow_fn_name, key, value, update_seq, update_time) FROM stdin;
\.


--
-- Data for Name: external_objects; Type: TABLE DATA; Schema: dbos; Owner: -
--

COPY dbos.external_objects (object_key, store_id, workflow_uuid, created_at) FROM stdin;
\.


--
-- Data for Name: notifications; Type: TABLE DATA; Schema: dbos; Owner: -
--

COPY dbos.notifications (message_uuid, destination_uuid, topic, message, created_at_epoch_ms, serialization, consumed, consumed_by_function_id) FROM stdin;
\.


--
-- Data for Name: operation_outputs; Type: TABLE DATA; Schema: dbos; Owner: -
--

COPY dbos.operation_outputs (workflow_uuid, function_id, function_name, output, error, child_workflow_id, started_at_epoch_ms, completed_at_epoch_ms, serialization, application_name, retention_timestamp) FROM stdin;
\.


--
-- Data for Name: queues; Type: TABLE DATA; Schema: dbos; Owner: -
--

COPY dbos.queues (queue_id, name, concurrency, worker_concurrency, rate_limit_max, rate_limit_period_sec, priority_enabled, partition_queue, polling_interval_sec, created_at, updated_at, application_name, partition_concurrency, partition_worker_concurrency, partition_rate_limit_max, partition_rate_limit_period_sec) FROM stdin;
6b40715a-aaef-4715-8513-479ebba00535	jobs	\N	8	\N	\N	t	f	1	1798606462282	1798606462271	remit	\N	\N	\N	\N
\.


--
-- Data for Name: streams; Type: TABLE DATA; Schema: dbos; Owner: -
--

COPY dbos.streams (workflow_uuid, key, value, "offset", function_id, serialization) FROM stdin;
\.


--
-- Data for Name: workflow_events; Type: TABLE DATA; Schema: dbos; Owner: -
--

COPY dbos.workflow_events (workflow_uuid, key, value, serialization) FROM stdin;
\.


--
-- Data for Name: workflow_events_history; Type: TABLE DATA; Schema: dbos; Owner: -
--

COPY dbos.workflow_events_history (workflow_uuid, function_id, key, value, serialization) FROM stdin;
\.


--
-- Data for Name: workflow_input; Type: TABLE DATA; Schema: dbos; Owner: -
--

COPY dbos.workflow_input (workflow_uuid, inputs, retention_timestamp) FROM stdin;
\.


--
-- Data for Name: workflow_output; Type: TABLE DATA; Schema: dbos; Owner: -
--

COPY dbos.workflow_output (workflow_uuid, output, error, retention_timestamp) FROM stdin;
\.


--
-- Data for Name: workflow_schedules; Type: TABLE DATA; Schema: dbos; Owner: -
--

COPY dbos.workflow_schedules (schedule_id, schedule_name, workflow_name, workflow_class_name, schedule, status, context, last_fired_at, automatic_backfill, cron_timezone, queue_name, application_name, object_name, object_id, queue_partition_key) FROM stdin;
\.


--
-- Data for Name: workflow_status; Type: TABLE DATA; Schema: dbos; Owner: -
--

COPY dbos.workflow_status (workflow_uuid, status, name, authenticated_user, assumed_role, authenticated_roles, request, output, error, executor_id, created_at, updated_at, application_version, application_id, class_name, config_name, recovery_attempts, queue_name, workflow_timeout_ms, workflow_deadline_epoch_ms, inputs, started_at_epoch_ms, deduplication_id, priority, queue_partition_key, forked_from, owner_xid, parent_workflow_id, serialization, delay_until_epoch_ms, was_forked_from, rate_limited, completed_at, attributes, schedule_name, debounce_deadline_epoch_ms, is_debounced, application_name, creator_xid, suspend_key, archive_pending, result_waiter_ids, object_name, object_id) FROM stdin;
\.


--
-- Data for Name: fleet_assets; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.fleet_assets (id, tenant, created_at, environment, device, local_id, kind, name, path, state, content, owner, category, reason, guarded, is_present, is_quarantined, details, facts, suggestion, seen_at, dismissed_until) FROM stdin;
0663d2b3489c9dc833ca2fb1	blue	2026-12-30 04:54:22.426262	0663d2b347c16ed252f46d6e	0663d2b3481ef56b52c85185	host-1	host	claude-code	/home/user/.claude	managed	sha256:8d86da8229951992c802d517eaeaeeb84a4b5f1a3e916ecd7944f448135387bd	owner	\N	\N	\N	t	f	{}	[]	\N	2026-12-30 04:54:22.420053	\N
\.


--
-- Data for Name: fleet_audit; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.fleet_audit (id, tenant, created_at, actor, actor_name, action, kind, subject, details) FROM stdin;
1	blue	2026-12-30 04:54:22.371313	admin	admin	environment.created	environment	0663d2b347c16ed252f46d6e	{"name": "laptops", "mode": "enforce"}
2	blue	2026-12-30 04:54:22.384613	admin	admin	code.created	code	0663d2b347f438e94c38b4b6	{"environment": "0663d2b347c16ed252f46d6e", "owner": null, "expires_at": "2026-12-30T05:09:22.383113Z"}
3	blue	2026-12-30 04:54:22.397942	device:0663d2b3481ef56b52c85185	simulated	device.joined	device	0663d2b3481ef56b52c85185	{"environment": "0663d2b347c16ed252f46d6e", "code": "0663d2b347f438e94c38b4b6", "key": "2c87503dc4a0d19d8061217c929916cfcaa3a06d6547c88aa541e19813a472b1"}
4	blue	2026-12-30 04:54:22.430814	device:0663d2b3481ef56b52c85185	simulated	device.scanned	device	0663d2b3481ef56b52c85185	{"assets": 1, "cause": "0663d2b3481ec7859c920be2"}
5	blue	2026-12-30 04:54:22.453171	owner	owner	asset.confirmed	asset	0663d2b3489c9dc833ca2fb1	{"name": "claude-code", "owner": "owner", "category": null}
6	blue	2026-12-30 04:54:22.471398	owner	owner	binding.created	binding	0663d2b34941a783ff346e15	{"asset": "0663d2b3489c9dc833ca2fb1", "backend": "devices", "device": "0663d2b3481ef56b52c85185", "agent": "claude-code"}
7	blue	2026-12-30 04:54:22.48423	admin	admin	schedule.created	schedule	0663d2b349725f37ce92e3eb	{"device": "0663d2b3481ef56b52c85185", "digest": "sha256:2cc430fbc94c2a04a5ceefd436abf0dd6ef544cc0caef7c10331e97417e34857", "every_seconds": 86400, "folders": []}
8	blue	2026-12-30 04:54:22.493972	admin	admin	user.assigned	user	newcomer	{"roles": ["auditor"]}
9	blue	2026-12-30 04:54:22.507539	owner	owner	policy.drafted	policy	0663d2b349d3fec7b81134c0	{"name": "no-touch"}
10	blue	2026-12-30 04:54:22.516918	owner	owner	policy.drafted	policy	0663d2b349fc60df61251427	{"name": "no-make"}
11	blue	2026-12-30 04:54:22.526637	owner	owner	policy.drafted	policy	0663d2b349d3fec7b81134c0	{"name": "no-touch"}
12	blue	2026-12-30 04:54:22.576888	owner	owner	policy.validated	policy	0663d2b349d3fec7b81134c0	{"problems": 0}
13	blue	2026-12-30 04:54:22.590316	owner	owner	change.proposed	change	0663d2b34b12eafaff67527e	{"policy": "0663d2b349d3fec7b81134c0", "digest": "sha256:5f876a8e8cd05cbfec3676737ce721ca3a0b190f8d5bddcc7ff2a9218e94125b", "reason": "For a test", "kind": "change", "stages": [100], "is_high_risk": false, "is_break_glass": false, "request": null}
14	blue	2026-12-30 04:54:22.601064	reviewer	reviewer	change.approved	change	0663d2b34b12eafaff67527e	{"digest": "sha256:5f876a8e8cd05cbfec3676737ce721ca3a0b190f8d5bddcc7ff2a9218e94125b", "reason": null}
15	blue	2026-12-30 04:54:22.6251	security	security	change.deployed	change	0663d2b34b12eafaff67527e	{"digest": "sha256:5f876a8e8cd05cbfec3676737ce721ca3a0b190f8d5bddcc7ff2a9218e94125b"}
16	blue	2026-12-30 04:54:22.641171	security	security	change.staged	change	0663d2b34b12eafaff67527e	{"stage": 1, "targets": 1}
17	blue	2026-12-30 04:54:22.723358	device:0663d2b3481ef56b52c85185	simulated	target.effective	target	0663d2b34b9d6b8fab90f828	{"change": "0663d2b34b12eafaff67527e", "detail": "Read back, and probed through the hook"}
18	blue	2026-12-30 04:54:22.819418	remit:worker	the worker	change.effective	change	0663d2b34b12eafaff67527e	{"digest": "sha256:5f876a8e8cd05cbfec3676737ce721ca3a0b190f8d5bddcc7ff2a9218e94125b"}
19	blue	2026-12-30 04:54:22.861687	owner	owner	policy.drafted	policy	0663d2b349fc60df61251427	{"name": "no-make"}
20	blue	2026-12-30 04:54:22.873131	owner	owner	policy.validated	policy	0663d2b349fc60df61251427	{"problems": 0}
21	blue	2026-12-30 04:54:22.881212	owner	owner	change.proposed	change	0663d2b34f8b6ca98256b585	{"policy": "0663d2b349fc60df61251427", "digest": "sha256:7dad246d496947ea6f8d31c80f843c409936dda0b61687387bf96fecb2071993", "reason": "For a test", "kind": "change", "stages": [100], "is_high_risk": false, "is_break_glass": false, "request": null}
22	blue	2026-12-30 04:54:22.88925	device:0663d2b3481ef56b52c85185	simulated	finding.opened	finding	0663d2b34fa6846ed5fde9d4	{"rule": "ledger-unreadable", "severity": "high", "title": "simulated: its ledger cannot be read"}
23	blue	2026-12-30 04:54:22.891499	device:0663d2b3481ef56b52c85185	simulated	finding.opened	finding	0663d2b34fb45875202ec820	{"rule": "unprotected", "severity": "high", "title": "simulated: claude-code is no longer guarded"}
\.


--
-- Data for Name: fleet_bindings; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.fleet_bindings (id, tenant, created_at, environment, asset, backend, state, device, agent, gateway, sandbox, sandbox_id, original, problem, expected, rules, read_at) FROM stdin;
0663d2b34941a783ff346e15	blue	2026-12-30 04:54:22.468507	0663d2b347c16ed252f46d6e	0663d2b3489c9dc833ca2fb1	devices	active	0663d2b3481ef56b52c85185	claude-code	\N	\N	\N	\N	\N	\N	\N	\N
\.


--
-- Data for Name: fleet_changes; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.fleet_changes (id, tenant, created_at, policy, name, kind, state, base, follows, digest, reason, request, proposer, approver, reviewer, content, stages, authors, stage, is_high_risk, is_break_glass, deployed_at, review_due_at) FROM stdin;
0663d2b34b12eafaff67527e	blue	2026-12-30 04:54:22.587618	0663d2b349d3fec7b81134c0	no-touch	change	effective	\N	\N	sha256:5f876a8e8cd05cbfec3676737ce721ca3a0b190f8d5bddcc7ff2a9218e94125b	For a test	\N	owner	reviewer	\N	{"mode": "block", "grant": "", "cedar": " forbid (principal, action == Action::\\"process.exec\\", resource) when { context.target like \\"touch*\\" };", "contracts": "", "address_book": "", "approvals": "device", "probe": "touch probed", "bindings": [], "binaries": []}	[100]	["owner"]	0	f	f	2026-12-30 04:54:22.617397	\N
0663d2b34f8b6ca98256b585	blue	2026-12-30 04:54:22.880614	0663d2b349fc60df61251427	no-make	change	proposed	\N	\N	sha256:7dad246d496947ea6f8d31c80f843c409936dda0b61687387bf96fecb2071993	For a test	\N	owner	\N	\N	{"mode": "block", "grant": "", "cedar": " forbid (principal, action == Action::\\"process.exec\\", resource) when { context.target like \\"make*\\" };", "contracts": "", "address_book": "", "approvals": "device", "probe": "make probed", "bindings": [], "binaries": []}	[100]	["owner"]	\N	f	f	\N	\N
\.


--
-- Data for Name: fleet_codes; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.fleet_codes (id, tenant, created_at, environment, digest, owner, device, expires_at) FROM stdin;
0663d2b347f438e94c38b4b6	blue	2026-12-30 04:54:22.383156	0663d2b347c16ed252f46d6e	sha256:c0c7b65baf4997ad5c061e2a711636dcb2310ba5b208b8af89da4b5adac74f5d	\N	0663d2b3481ef56b52c85185	2026-12-30 05:09:22.383113
\.


--
-- Data for Name: fleet_devices; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.fleet_devices (id, tenant, created_at, environment, name, system, version, owner, state, key, fleet_key, report, problem, bundle, chain, head, task, upload, must_rotate, is_silent, sent, offers, serial, confirmed_serial, receipts, unproven, seen_at, task_expires_at, scanned_at, hosts) FROM stdin;
0663d2b3481ef56b52c85185	blue	2026-12-30 04:54:22.394097	0663d2b347c16ed252f46d6e	simulated	Linux	1	\N	active	2c87503dc4a0d19d8061217c929916cfcaa3a06d6547c88aa541e19813a472b1	063cec68606752572a387146d9b19eb8c8632687fa12b2a972d97f1840f39043	sha256:709a3e6f880fa8938c64bd1642603af5f699546fc8c4ea2659df45df0c526948		sha256:19645cc28cb153a69d4e7d98644d519ea3751ccbedeff1bb8cedc15540d72818	chain	hash-1	\N	a0a2d09b39e3e4f9	f	f	1798606462883	1	1	1	1	0	2026-12-30 04:54:22.886186	2027-01-06 04:54:22.394072	2026-12-30 04:54:22.420053	[]
\.


--
-- Data for Name: fleet_environments; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.fleet_environments (id, tenant, created_at, name, mode) FROM stdin;
0663d2b347c16ed252f46d6e	blue	2026-12-30 04:54:22.370148	laptops	enforce
\.


--
-- Data for Name: fleet_findings; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.fleet_findings (id, tenant, created_at, key, rule, severity, state, title, detail, device, asset, owner, reason, updated_at, accepted_until) FROM stdin;
0663d2b34fa6846ed5fde9d4	blue	2026-12-30 04:54:22.887552	ledger-unreadable 0663d2b3481ef56b52c85185	ledger-unreadable	high	open	simulated: its ledger cannot be read		0663d2b3481ef56b52c85185	\N	\N	\N	2026-12-30 04:54:22.88754	\N
0663d2b34fb45875202ec820	blue	2026-12-30 04:54:22.891093	unprotected 0663d2b3481ef56b52c85185 claude-code	unprotected	high	open	simulated: claude-code is no longer guarded		0663d2b3481ef56b52c85185	\N	\N	\N	2026-12-30 04:54:22.891083	\N
\.


--
-- Data for Name: fleet_holds; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.fleet_holds (id, tenant, created_at, number, device, digest, agent, tool, state, expires_at, sealed) FROM stdin;
\.


--
-- Data for Name: fleet_outbox; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.fleet_outbox (id, tenant, created_at, event, tries, due_at) FROM stdin;
18	blue	2026-12-30 04:54:22.819418	{"tenant": "blue", "created_at": "2026-12-30T04:54:22.819418Z", "actor": "remit:worker", "actor_name": "the worker", "action": "change.effective", "kind": "change", "subject": "0663d2b34b12eafaff67527e", "details": {"digest": "sha256:5f876a8e8cd05cbfec3676737ce721ca3a0b190f8d5bddcc7ff2a9218e94125b"}, "id": 18}	0	2026-12-30 04:54:22.819418
19	blue	2026-12-30 04:54:22.861687	{"tenant": "blue", "created_at": "2026-12-30T04:54:22.861687Z", "actor": "owner", "actor_name": "owner", "action": "policy.drafted", "kind": "policy", "subject": "0663d2b349fc60df61251427", "details": {"name": "no-make"}, "id": 19}	0	2026-12-30 04:54:22.861687
20	blue	2026-12-30 04:54:22.873131	{"tenant": "blue", "created_at": "2026-12-30T04:54:22.873131Z", "actor": "owner", "actor_name": "owner", "action": "policy.validated", "kind": "policy", "subject": "0663d2b349fc60df61251427", "details": {"problems": 0}, "id": 20}	0	2026-12-30 04:54:22.873131
21	blue	2026-12-30 04:54:22.881212	{"tenant": "blue", "created_at": "2026-12-30T04:54:22.881212Z", "actor": "owner", "actor_name": "owner", "action": "change.proposed", "kind": "change", "subject": "0663d2b34f8b6ca98256b585", "details": {"policy": "0663d2b349fc60df61251427", "digest": "sha256:7dad246d496947ea6f8d31c80f843c409936dda0b61687387bf96fecb2071993", "reason": "For a test", "kind": "change", "stages": [100], "is_high_risk": false, "is_break_glass": false, "request": null}, "id": 21}	0	2026-12-30 04:54:22.881212
22	blue	2026-12-30 04:54:22.88925	{"tenant": "blue", "created_at": "2026-12-30T04:54:22.889250Z", "actor": "device:0663d2b3481ef56b52c85185", "actor_name": "simulated", "action": "finding.opened", "kind": "finding", "subject": "0663d2b34fa6846ed5fde9d4", "details": {"rule": "ledger-unreadable", "severity": "high", "title": "simulated: its ledger cannot be read"}, "id": 22}	0	2026-12-30 04:54:22.88925
23	blue	2026-12-30 04:54:22.891499	{"tenant": "blue", "created_at": "2026-12-30T04:54:22.891499Z", "actor": "device:0663d2b3481ef56b52c85185", "actor_name": "simulated", "action": "finding.opened", "kind": "finding", "subject": "0663d2b34fb45875202ec820", "details": {"rule": "unprotected", "severity": "high", "title": "simulated: claude-code is no longer guarded"}, "id": 23}	0	2026-12-30 04:54:22.891499
\.


--
-- Data for Name: fleet_policies; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.fleet_policies (id, tenant, created_at, environment, name, backend, state, live, latest, content, problems, authors) FROM stdin;
0663d2b349d3fec7b81134c0	blue	2026-12-30 04:54:22.505976	0663d2b347c16ed252f46d6e	no-touch	devices	validated	0663d2b34b12eafaff67527e	0663d2b34b12eafaff67527e	{"mode": "block", "grant": "", "cedar": " forbid (principal, action == Action::\\"process.exec\\", resource) when { context.target like \\"touch*\\" };", "contracts": "", "address_book": "", "approvals": "device", "probe": "touch probed", "bindings": [], "binaries": []}	[]	[]
0663d2b349fc60df61251427	blue	2026-12-30 04:54:22.516313	0663d2b347c16ed252f46d6e	no-make	devices	validated	\N	\N	{"mode": "block", "grant": "", "cedar": " forbid (principal, action == Action::\\"process.exec\\", resource) when { context.target like \\"make*\\" };", "contracts": "", "address_book": "", "approvals": "device", "probe": "make probed", "bindings": [], "binaries": []}	[]	["owner"]
\.


--
-- Data for Name: fleet_schedules; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.fleet_schedules (id, tenant, created_at, device, digest, state, every_seconds, folders) FROM stdin;
0663d2b349725f37ce92e3eb	blue	2026-12-30 04:54:22.481101	0663d2b3481ef56b52c85185	sha256:2cc430fbc94c2a04a5ceefd436abf0dd6ef544cc0caef7c10331e97417e34857	offered	86400	[]
\.


--
-- Data for Name: fleet_targets; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.fleet_targets (id, tenant, created_at, change, policy, device, binding, name, state, detail, agents, withdraws, is_current, stage, confirmed_at) FROM stdin;
0663d2b34b9d6b8fab90f828	blue	2026-12-30 04:54:22.623075	0663d2b34b12eafaff67527e	0663d2b349d3fec7b81134c0	0663d2b3481ef56b52c85185	\N	simulated	effective	Read back, and probed through the hook	[]	f	t	0	2026-12-30 04:54:22.722266
\.


--
-- Data for Name: fleet_users; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.fleet_users (id, tenant, created_at, subject, roles) FROM stdin;
0663d2b349a96d0805dc49ac	blue	2026-12-30 04:54:22.495076	newcomer	["auditor"]
\.


--
-- Data for Name: fleet_version; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.fleet_version (version_num) FROM stdin;
1
\.


--
-- Name: fleet_audit_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.fleet_audit_id_seq', 23, true);


--
-- Name: fleet_outbox_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.fleet_outbox_id_seq', 23, true);


--
-- Name: application_versions application_versions_pkey; Type: CONSTRAINT; Schema: dbos; Owner: -
--

ALTER TABLE ONLY dbos.application_versions
    ADD CONSTRAINT application_versions_pkey PRIMARY KEY (version_id);


--
-- Name: application_versions application_versions_version_name_key; Type: CONSTRAINT; Schema: dbos; Owner: -
--

ALTER TABLE ONLY dbos.application_versions
    ADD CONSTRAINT application_versions_version_name_key UNIQUE (version_name);


--
-- Name: dbos_migrations dbos_migrations_pkey; Type: CONSTRAINT; Schema: dbos; Owner: -
--

ALTER TABLE ONLY dbos.dbos_migrations
    ADD CONSTRAINT dbos_migrations_pkey PRIMARY KEY (version);


--
-- Name: durable_object_state durable_object_state_pkey; Type: CONSTRAINT; Schema: dbos; Owner: -
--

ALTER TABLE ONLY dbos.durable_object_state
    ADD CONSTRAINT durable_object_state_pkey PRIMARY KEY (application_name, object_name, object_id, key);


--
-- Name: event_dispatch_kv event_dispatch_kv_pkey; Type: CONSTRAINT; Schema: dbos; Owner: -
--

ALTER TABLE ONLY dbos.event_dispatch_kv
    ADD CONSTRAINT event_dispatch_kv_pkey PRIMARY KEY (service_name, workflow_fn_name, key);


--
-- Name: external_objects external_objects_pkey; Type: CONSTRAINT; Schema: dbos; Owner: -
--

ALTER TABLE ONLY dbos.external_objects
    ADD CONSTRAINT external_objects_pkey PRIMARY KEY (store_id, object_key);


--
-- Name: notifications notifications_pkey; Type: CONSTRAINT; Schema: dbos; Owner: -
--

ALTER TABLE ONLY dbos.notifications
    ADD CONSTRAINT notifications_pkey PRIMARY KEY (message_uuid);


--
-- Name: operation_outputs operation_outputs_pkey; Type: CONSTRAINT; Schema: dbos; Owner: -
--

ALTER TABLE ONLY dbos.operation_outputs
    ADD CONSTRAINT operation_outputs_pkey PRIMARY KEY (workflow_uuid, function_id);


--
-- Name: queues queues_name_key; Type: CONSTRAINT; Schema: dbos; Owner: -
--

ALTER TABLE ONLY dbos.queues
    ADD CONSTRAINT queues_name_key UNIQUE (name);


--
-- Name: queues queues_pkey; Type: CONSTRAINT; Schema: dbos; Owner: -
--

ALTER TABLE ONLY dbos.queues
    ADD CONSTRAINT queues_pkey PRIMARY KEY (queue_id);


--
-- Name: streams streams_pkey; Type: CONSTRAINT; Schema: dbos; Owner: -
--

ALTER TABLE ONLY dbos.streams
    ADD CONSTRAINT streams_pkey PRIMARY KEY (workflow_uuid, key, "offset");


--
-- Name: workflow_events_history workflow_events_history_pkey; Type: CONSTRAINT; Schema: dbos; Owner: -
--

ALTER TABLE ONLY dbos.workflow_events_history
    ADD CONSTRAINT workflow_events_history_pkey PRIMARY KEY (workflow_uuid, function_id, key);


--
-- Name: workflow_events workflow_events_pkey; Type: CONSTRAINT; Schema: dbos; Owner: -
--

ALTER TABLE ONLY dbos.workflow_events
    ADD CONSTRAINT workflow_events_pkey PRIMARY KEY (workflow_uuid, key);


--
-- Name: workflow_input workflow_input_pkey; Type: CONSTRAINT; Schema: dbos; Owner: -
--

ALTER TABLE ONLY dbos.workflow_input
    ADD CONSTRAINT workflow_input_pkey PRIMARY KEY (workflow_uuid);


--
-- Name: workflow_output workflow_output_pkey; Type: CONSTRAINT; Schema: dbos; Owner: -
--

ALTER TABLE ONLY dbos.workflow_output
    ADD CONSTRAINT workflow_output_pkey PRIMARY KEY (workflow_uuid);


--
-- Name: workflow_schedules workflow_schedules_pkey; Type: CONSTRAINT; Schema: dbos; Owner: -
--

ALTER TABLE ONLY dbos.workflow_schedules
    ADD CONSTRAINT workflow_schedules_pkey PRIMARY KEY (schedule_id);


--
-- Name: workflow_schedules workflow_schedules_schedule_name_key; Type: CONSTRAINT; Schema: dbos; Owner: -
--

ALTER TABLE ONLY dbos.workflow_schedules
    ADD CONSTRAINT workflow_schedules_schedule_name_key UNIQUE (schedule_name);


--
-- Name: workflow_status workflow_status_pkey; Type: CONSTRAINT; Schema: dbos; Owner: -
--

ALTER TABLE ONLY dbos.workflow_status
    ADD CONSTRAINT workflow_status_pkey PRIMARY KEY (workflow_uuid);


--
-- Name: fleet_assets fleet_assets_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fleet_assets
    ADD CONSTRAINT fleet_assets_pkey PRIMARY KEY (id);


--
-- Name: fleet_audit fleet_audit_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fleet_audit
    ADD CONSTRAINT fleet_audit_pkey PRIMARY KEY (id);


--
-- Name: fleet_bindings fleet_bindings_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fleet_bindings
    ADD CONSTRAINT fleet_bindings_pkey PRIMARY KEY (id);


--
-- Name: fleet_changes fleet_changes_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fleet_changes
    ADD CONSTRAINT fleet_changes_pkey PRIMARY KEY (id);


--
-- Name: fleet_codes fleet_codes_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fleet_codes
    ADD CONSTRAINT fleet_codes_pkey PRIMARY KEY (id);


--
-- Name: fleet_devices fleet_devices_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fleet_devices
    ADD CONSTRAINT fleet_devices_pkey PRIMARY KEY (id);


--
-- Name: fleet_environments fleet_environments_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fleet_environments
    ADD CONSTRAINT fleet_environments_pkey PRIMARY KEY (id);


--
-- Name: fleet_findings fleet_findings_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fleet_findings
    ADD CONSTRAINT fleet_findings_pkey PRIMARY KEY (id);


--
-- Name: fleet_holds fleet_holds_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fleet_holds
    ADD CONSTRAINT fleet_holds_pkey PRIMARY KEY (id);


--
-- Name: fleet_outbox fleet_outbox_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fleet_outbox
    ADD CONSTRAINT fleet_outbox_pkey PRIMARY KEY (id);


--
-- Name: fleet_policies fleet_policies_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fleet_policies
    ADD CONSTRAINT fleet_policies_pkey PRIMARY KEY (id);


--
-- Name: fleet_schedules fleet_schedules_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fleet_schedules
    ADD CONSTRAINT fleet_schedules_pkey PRIMARY KEY (id);


--
-- Name: fleet_targets fleet_targets_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fleet_targets
    ADD CONSTRAINT fleet_targets_pkey PRIMARY KEY (id);


--
-- Name: fleet_users fleet_users_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fleet_users
    ADD CONSTRAINT fleet_users_pkey PRIMARY KEY (id);


--
-- Name: fleet_version fleet_version_pkc; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.fleet_version
    ADD CONSTRAINT fleet_version_pkc PRIMARY KEY (version_num);


--
-- Name: idx_application_versions_owner_timestamp; Type: INDEX; Schema: dbos; Owner: -
--

CREATE INDEX idx_application_versions_owner_timestamp ON dbos.application_versions USING btree (application_name, version_timestamp DESC);


--
-- Name: idx_application_versions_timestamp; Type: INDEX; Schema: dbos; Owner: -
--

CREATE INDEX idx_application_versions_timestamp ON dbos.application_versions USING btree (version_timestamp DESC);


--
-- Name: idx_external_objects_store_created_at; Type: INDEX; Schema: dbos; Owner: -
--

CREATE INDEX idx_external_objects_store_created_at ON dbos.external_objects USING btree (store_id, created_at);


--
-- Name: idx_operation_outputs_completed_at_function_name_v2; Type: INDEX; Schema: dbos; Owner: -
--

CREATE INDEX idx_operation_outputs_completed_at_function_name_v2 ON dbos.operation_outputs USING btree (completed_at_epoch_ms, function_name) INCLUDE (application_name);


--
-- Name: idx_operation_outputs_retention; Type: INDEX; Schema: dbos; Owner: -
--

CREATE INDEX idx_operation_outputs_retention ON dbos.operation_outputs USING btree (retention_timestamp);


--
-- Name: idx_workflow_input_retention; Type: INDEX; Schema: dbos; Owner: -
--

CREATE INDEX idx_workflow_input_retention ON dbos.workflow_input USING btree (retention_timestamp);


--
-- Name: idx_workflow_output_retention; Type: INDEX; Schema: dbos; Owner: -
--

CREATE INDEX idx_workflow_output_retention ON dbos.workflow_output USING btree (retention_timestamp);


--
-- Name: idx_workflow_status_archive_pending; Type: INDEX; Schema: dbos; Owner: -
--

CREATE INDEX idx_workflow_status_archive_pending ON dbos.workflow_status USING btree (application_name, completed_at, workflow_uuid) WHERE (archive_pending IS TRUE);


--
-- Name: idx_workflow_status_attributes; Type: INDEX; Schema: dbos; Owner: -
--

CREATE INDEX idx_workflow_status_attributes ON dbos.workflow_status USING gin (attributes) WHERE (attributes IS NOT NULL);


--
-- Name: idx_workflow_status_completed_at; Type: INDEX; Schema: dbos; Owner: -
--

CREATE INDEX idx_workflow_status_completed_at ON dbos.workflow_status USING btree (completed_at) WHERE (completed_at IS NOT NULL);


--
-- Name: idx_workflow_status_deadline_v2; Type: INDEX; Schema: dbos; Owner: -
--

CREATE INDEX idx_workflow_status_deadline_v2 ON dbos.workflow_status USING btree (workflow_deadline_epoch_ms) WHERE ((status = ANY (ARRAY['ENQUEUED'::text, 'PENDING'::text, 'DELAYED'::text, 'SUSPENDED'::text])) AND (workflow_deadline_epoch_ms IS NOT NULL));


--
-- Name: idx_workflow_status_delayed; Type: INDEX; Schema: dbos; Owner: -
--

CREATE INDEX idx_workflow_status_delayed ON dbos.workflow_status USING btree (delay_until_epoch_ms) WHERE (status = 'DELAYED'::text);


--
-- Name: idx_workflow_status_failed; Type: INDEX; Schema: dbos; Owner: -
--

CREATE INDEX idx_workflow_status_failed ON dbos.workflow_status USING btree (status, created_at) WHERE (status = ANY (ARRAY['ERROR'::text, 'CANCELLED'::text, 'MAX_RECOVERY_ATTEMPTS_EXCEEDED'::text]));


--
-- Name: idx_workflow_status_forked_from; Type: INDEX; Schema: dbos; Owner: -
--

CREATE INDEX idx_workflow_status_forked_from ON dbos.workflow_status USING btree (forked_from) WHERE (forked_from IS NOT NULL);


--
-- Name: idx_workflow_status_in_flight_v2; Type: INDEX; Schema: dbos; Owner: -
--

CREATE INDEX idx_workflow_status_in_flight_v2 ON dbos.workflow_status USING btree (queue_name, status, priority, created_at) INCLUDE (application_name) WHERE (status = ANY (ARRAY['ENQUEUED'::text, 'PENDING'::text]));


--
-- Name: idx_workflow_status_object; Type: INDEX; Schema: dbos; Owner: -
--

CREATE INDEX idx_workflow_status_object ON dbos.workflow_status USING btree (object_name, created_at) INCLUDE (application_name) WHERE (object_name IS NOT NULL);


--
-- Name: idx_workflow_status_object_id; Type: INDEX; Schema: dbos; Owner: -
--

CREATE INDEX idx_workflow_status_object_id ON dbos.workflow_status USING btree (object_id, created_at) INCLUDE (application_name) WHERE (object_id IS NOT NULL);


--
-- Name: idx_workflow_status_parent_workflow_id; Type: INDEX; Schema: dbos; Owner: -
--

CREATE INDEX idx_workflow_status_parent_workflow_id ON dbos.workflow_status USING btree (parent_workflow_id) WHERE (parent_workflow_id IS NOT NULL);


--
-- Name: idx_workflow_status_partition_dequeue_v3; Type: INDEX; Schema: dbos; Owner: -
--

CREATE INDEX idx_workflow_status_partition_dequeue_v3 ON dbos.workflow_status USING btree (queue_name, status, queue_partition_key, priority, created_at, workflow_uuid) INCLUDE (application_name) WHERE ((status = ANY (ARRAY['ENQUEUED'::text, 'PENDING'::text])) AND (queue_partition_key IS NOT NULL));


--
-- Name: idx_workflow_status_pending; Type: INDEX; Schema: dbos; Owner: -
--

CREATE INDEX idx_workflow_status_pending ON dbos.workflow_status USING btree (created_at) WHERE (status = 'PENDING'::text);


--
-- Name: idx_workflow_status_rate_limited; Type: INDEX; Schema: dbos; Owner: -
--

CREATE INDEX idx_workflow_status_rate_limited ON dbos.workflow_status USING btree (queue_name, started_at_epoch_ms) WHERE (rate_limited = true);


--
-- Name: idx_workflow_status_schedule_name; Type: INDEX; Schema: dbos; Owner: -
--

CREATE INDEX idx_workflow_status_schedule_name ON dbos.workflow_status USING btree (schedule_name) WHERE (schedule_name IS NOT NULL);


--
-- Name: idx_workflow_status_started_at; Type: INDEX; Schema: dbos; Owner: -
--

CREATE INDEX idx_workflow_status_started_at ON dbos.workflow_status USING btree (started_at_epoch_ms) WHERE (started_at_epoch_ms IS NOT NULL);


--
-- Name: idx_workflow_status_suspended; Type: INDEX; Schema: dbos; Owner: -
--

CREATE INDEX idx_workflow_status_suspended ON dbos.workflow_status USING btree (delay_until_epoch_ms) WHERE (status = 'SUSPENDED'::text);


--
-- Name: idx_workflow_topic; Type: INDEX; Schema: dbos; Owner: -
--

CREATE INDEX idx_workflow_topic ON dbos.notifications USING btree (destination_uuid, topic);


--
-- Name: uq_application_versions_owner_version; Type: INDEX; Schema: dbos; Owner: -
--

CREATE UNIQUE INDEX uq_application_versions_owner_version ON dbos.application_versions USING btree (application_name, version_name) WHERE (application_name IS NOT NULL);


--
-- Name: uq_application_versions_unclaimed_version; Type: INDEX; Schema: dbos; Owner: -
--

CREATE UNIQUE INDEX uq_application_versions_unclaimed_version ON dbos.application_versions USING btree (version_name) WHERE (application_name IS NULL);


--
-- Name: uq_workflow_status_dedup_id; Type: INDEX; Schema: dbos; Owner: -
--

CREATE UNIQUE INDEX uq_workflow_status_dedup_id ON dbos.workflow_status USING btree (queue_name, deduplication_id) WHERE (deduplication_id IS NOT NULL);


--
-- Name: workflow_status_created_at_index; Type: INDEX; Schema: dbos; Owner: -
--

CREATE INDEX workflow_status_created_at_index ON dbos.workflow_status USING btree (created_at);


--
-- Name: fleet_assets_device_local_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_assets_device_local_id ON public.fleet_assets USING btree (device, local_id);


--
-- Name: fleet_assets_environment_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_assets_environment_id ON public.fleet_assets USING btree (environment, id);


--
-- Name: fleet_assets_tenant_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_assets_tenant_id ON public.fleet_assets USING btree (tenant, id);


--
-- Name: fleet_assets_tenant_kind_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_assets_tenant_kind_id ON public.fleet_assets USING btree (tenant, kind, id);


--
-- Name: fleet_assets_tenant_state_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_assets_tenant_state_id ON public.fleet_assets USING btree (tenant, state, id);


--
-- Name: fleet_audit_tenant_action_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_audit_tenant_action_id ON public.fleet_audit USING btree (tenant, action, id);


--
-- Name: fleet_audit_tenant_actor_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_audit_tenant_actor_id ON public.fleet_audit USING btree (tenant, actor, id);


--
-- Name: fleet_audit_tenant_created_at; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_audit_tenant_created_at ON public.fleet_audit USING btree (tenant, created_at);


--
-- Name: fleet_audit_tenant_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_audit_tenant_id ON public.fleet_audit USING btree (tenant, id);


--
-- Name: fleet_audit_tenant_subject_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_audit_tenant_subject_id ON public.fleet_audit USING btree (tenant, subject, id);


--
-- Name: fleet_bindings_asset; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_bindings_asset ON public.fleet_bindings USING btree (asset);


--
-- Name: fleet_bindings_tenant_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_bindings_tenant_id ON public.fleet_bindings USING btree (tenant, id);


--
-- Name: fleet_changes_policy_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_changes_policy_id ON public.fleet_changes USING btree (policy, id);


--
-- Name: fleet_changes_state; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_changes_state ON public.fleet_changes USING btree (state);


--
-- Name: fleet_changes_tenant_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_changes_tenant_id ON public.fleet_changes USING btree (tenant, id);


--
-- Name: fleet_changes_tenant_request; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_changes_tenant_request ON public.fleet_changes USING btree (tenant, request);


--
-- Name: fleet_codes_digest; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_codes_digest ON public.fleet_codes USING btree (digest);


--
-- Name: fleet_codes_tenant_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_codes_tenant_id ON public.fleet_codes USING btree (tenant, id);


--
-- Name: fleet_devices_environment_state; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_devices_environment_state ON public.fleet_devices USING btree (environment, state);


--
-- Name: fleet_devices_key; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_devices_key ON public.fleet_devices USING btree (key);


--
-- Name: fleet_devices_tenant_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_devices_tenant_id ON public.fleet_devices USING btree (tenant, id);


--
-- Name: fleet_environments_tenant_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_environments_tenant_id ON public.fleet_environments USING btree (tenant, id);


--
-- Name: fleet_findings_asset; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_findings_asset ON public.fleet_findings USING btree (asset);


--
-- Name: fleet_findings_device; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_findings_device ON public.fleet_findings USING btree (device);


--
-- Name: fleet_findings_tenant_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_findings_tenant_id ON public.fleet_findings USING btree (tenant, id);


--
-- Name: fleet_findings_tenant_key; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_findings_tenant_key ON public.fleet_findings USING btree (tenant, key);


--
-- Name: fleet_findings_tenant_state_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_findings_tenant_state_id ON public.fleet_findings USING btree (tenant, state, id);


--
-- Name: fleet_holds_device; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_holds_device ON public.fleet_holds USING btree (device);


--
-- Name: fleet_holds_tenant_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_holds_tenant_id ON public.fleet_holds USING btree (tenant, id);


--
-- Name: fleet_holds_tenant_state_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_holds_tenant_state_id ON public.fleet_holds USING btree (tenant, state, id);


--
-- Name: fleet_outbox_due_at; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_outbox_due_at ON public.fleet_outbox USING btree (due_at);


--
-- Name: fleet_outbox_tenant_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_outbox_tenant_id ON public.fleet_outbox USING btree (tenant, id);


--
-- Name: fleet_policies_environment; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_policies_environment ON public.fleet_policies USING btree (environment);


--
-- Name: fleet_policies_tenant_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_policies_tenant_id ON public.fleet_policies USING btree (tenant, id);


--
-- Name: fleet_schedules_device; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_schedules_device ON public.fleet_schedules USING btree (device);


--
-- Name: fleet_schedules_tenant_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_schedules_tenant_id ON public.fleet_schedules USING btree (tenant, id);


--
-- Name: fleet_targets_binding_is_current; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_targets_binding_is_current ON public.fleet_targets USING btree (binding, is_current);


--
-- Name: fleet_targets_change_state; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_targets_change_state ON public.fleet_targets USING btree (change, state);


--
-- Name: fleet_targets_device_is_current; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_targets_device_is_current ON public.fleet_targets USING btree (device, is_current);


--
-- Name: fleet_targets_tenant_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_targets_tenant_id ON public.fleet_targets USING btree (tenant, id);


--
-- Name: fleet_users_tenant_id; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_users_tenant_id ON public.fleet_users USING btree (tenant, id);


--
-- Name: fleet_users_tenant_subject; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX fleet_users_tenant_subject ON public.fleet_users USING btree (tenant, subject);


--
-- Name: notifications notifications_destination_uuid_fkey; Type: FK CONSTRAINT; Schema: dbos; Owner: -
--

ALTER TABLE ONLY dbos.notifications
    ADD CONSTRAINT notifications_destination_uuid_fkey FOREIGN KEY (destination_uuid) REFERENCES dbos.workflow_status(workflow_uuid) ON UPDATE CASCADE ON DELETE CASCADE;


--
-- Name: streams streams_workflow_uuid_fkey; Type: FK CONSTRAINT; Schema: dbos; Owner: -
--

ALTER TABLE ONLY dbos.streams
    ADD CONSTRAINT streams_workflow_uuid_fkey FOREIGN KEY (workflow_uuid) REFERENCES dbos.workflow_status(workflow_uuid) ON UPDATE CASCADE ON DELETE CASCADE;


--
-- Name: workflow_events_history workflow_events_history_workflow_uuid_fkey; Type: FK CONSTRAINT; Schema: dbos; Owner: -
--

ALTER TABLE ONLY dbos.workflow_events_history
    ADD CONSTRAINT workflow_events_history_workflow_uuid_fkey FOREIGN KEY (workflow_uuid) REFERENCES dbos.workflow_status(workflow_uuid) ON UPDATE CASCADE ON DELETE CASCADE;


--
-- Name: workflow_events workflow_events_workflow_uuid_fkey; Type: FK CONSTRAINT; Schema: dbos; Owner: -
--

ALTER TABLE ONLY dbos.workflow_events
    ADD CONSTRAINT workflow_events_workflow_uuid_fkey FOREIGN KEY (workflow_uuid) REFERENCES dbos.workflow_status(workflow_uuid) ON UPDATE CASCADE ON DELETE CASCADE;


--
-- PostgreSQL database dump complete
--

\unrestrict c0NdTejE1w1fO5yB29CkAY7YUZ1QkyKEYsc8SFo7fWfonahNnyPhxBknWtWBcjV

