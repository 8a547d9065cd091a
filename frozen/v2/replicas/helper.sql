--
-- PostgreSQL database dump
--

\restrict YkNYywskrLDGVRMQ79zEWRLZeFYuCLceeJ0fq1sCOZgeQRe6iHrij69Zv9z1JBh

-- Dumped from database version 18.6
-- Dumped by pg_dump version 18.6

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET transaction_timeout = 0;
SET client_encoding = 'SQL_ASCII';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: hushsum; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA hushsum;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: accounts; Type: TABLE; Schema: hushsum; Owner: -
--

CREATE TABLE hushsum.accounts (
    device bytea NOT NULL,
    account bytea NOT NULL
);


--
-- Name: blobs; Type: TABLE; Schema: hushsum; Owner: -
--

CREATE TABLE hushsum.blobs (
    task bigint NOT NULL,
    round bigint NOT NULL,
    kind smallint NOT NULL,
    job bigint NOT NULL,
    object bigint NOT NULL,
    start bigint NOT NULL,
    len bigint NOT NULL,
    checksum bigint
);


--
-- Name: bodies; Type: TABLE; Schema: hushsum; Owner: -
--

CREATE TABLE hushsum.bodies (
    task bigint NOT NULL,
    round bigint NOT NULL,
    lane bigint NOT NULL,
    object bigint NOT NULL,
    start bigint NOT NULL,
    len bigint NOT NULL,
    device bytea NOT NULL,
    checksum bigint
);


--
-- Name: devices; Type: TABLE; Schema: hushsum; Owner: -
--

CREATE TABLE hushsum.devices (
    task bigint NOT NULL,
    id bytea NOT NULL,
    pair_key bytea NOT NULL,
    changes bytea NOT NULL
);


--
-- Name: jobs; Type: TABLE; Schema: hushsum; Owner: -
--

CREATE TABLE hushsum.jobs (
    id bigint NOT NULL,
    task bigint NOT NULL,
    round bigint NOT NULL,
    kind smallint NOT NULL,
    name bytea NOT NULL,
    turn bigint DEFAULT 0 NOT NULL,
    until timestamp with time zone DEFAULT '-infinity'::timestamp with time zone NOT NULL,
    summed bigint DEFAULT 0 NOT NULL,
    done boolean DEFAULT false NOT NULL,
    refused bytea
)
WITH (fillfactor='50');


--
-- Name: jobs_id_seq; Type: SEQUENCE; Schema: hushsum; Owner: -
--

ALTER TABLE hushsum.jobs ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME hushsum.jobs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: litter; Type: TABLE; Schema: hushsum; Owner: -
--

CREATE TABLE hushsum.litter (
    task bigint NOT NULL,
    round bigint NOT NULL,
    place text NOT NULL
);


--
-- Name: marks; Type: TABLE; Schema: hushsum; Owner: -
--

CREATE TABLE hushsum.marks (
    lineage bytea NOT NULL,
    aggregator smallint NOT NULL,
    mark bytea NOT NULL
);


--
-- Name: objects; Type: TABLE; Schema: hushsum; Owner: -
--

CREATE TABLE hushsum.objects (
    id bigint NOT NULL,
    state smallint DEFAULT 0 NOT NULL,
    due timestamp with time zone NOT NULL
);


--
-- Name: objects_id_seq; Type: SEQUENCE; Schema: hushsum; Owner: -
--

ALTER TABLE hushsum.objects ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME hushsum.objects_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: partials; Type: TABLE; Schema: hushsum; Owner: -
--

CREATE TABLE hushsum.partials (
    task bigint NOT NULL,
    round bigint NOT NULL,
    device bytea NOT NULL,
    handle bytea NOT NULL,
    header bytea NOT NULL,
    clock bigint NOT NULL,
    segments bigint NOT NULL,
    missing bigint NOT NULL,
    later bytea NOT NULL,
    touched bigint NOT NULL,
    nonces bytea DEFAULT '\x'::bytea NOT NULL
)
WITH (fillfactor='70');


--
-- Name: reports; Type: TABLE; Schema: hushsum; Owner: -
--

CREATE TABLE hushsum.reports (
    task bigint NOT NULL,
    round bigint NOT NULL,
    device bytea NOT NULL,
    nonce bytea NOT NULL,
    tags bytea NOT NULL,
    stage smallint NOT NULL
);


--
-- Name: rounds; Type: TABLE; Schema: hushsum; Owner: -
--

CREATE TABLE hushsum.rounds (
    task bigint NOT NULL,
    round bigint NOT NULL,
    message bytea NOT NULL,
    roster_version bigint NOT NULL,
    phase smallint NOT NULL,
    list bytea,
    devices bigint NOT NULL,
    deadline bigint DEFAULT 0 NOT NULL,
    ended bigint,
    seconds bigint,
    lost text
);


--
-- Name: segments; Type: TABLE; Schema: hushsum; Owner: -
--

CREATE TABLE hushsum.segments (
    task bigint NOT NULL,
    round bigint NOT NULL,
    device bytea NOT NULL,
    number bigint NOT NULL,
    bytes bytea NOT NULL
);
ALTER TABLE ONLY hushsum.segments ALTER COLUMN bytes SET STORAGE EXTERNAL;


--
-- Name: server; Type: TABLE; Schema: hushsum; Owner: -
--

CREATE TABLE hushsum.server (
    "only" boolean DEFAULT true NOT NULL,
    version integer DEFAULT 0 NOT NULL,
    key bytea,
    folder text DEFAULT gen_random_uuid() NOT NULL,
    marked boolean DEFAULT false NOT NULL,
    CONSTRAINT server_only_check CHECK ("only")
);


--
-- Name: tallies; Type: TABLE; Schema: hushsum; Owner: -
--

CREATE TABLE hushsum.tallies (
    task bigint NOT NULL,
    round bigint NOT NULL,
    slot bigint NOT NULL,
    reports bigint NOT NULL,
    summed bigint NOT NULL,
    refused bigint NOT NULL,
    rejected bigint NOT NULL,
    partials bigint NOT NULL
)
WITH (fillfactor='20');


--
-- Name: tallies_slot_seq; Type: SEQUENCE; Schema: hushsum; Owner: -
--

ALTER TABLE hushsum.tallies ALTER COLUMN slot ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME hushsum.tallies_slot_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: tasks; Type: TABLE; Schema: hushsum; Owner: -
--

CREATE TABLE hushsum.tasks (
    id bigint NOT NULL,
    digest bytea NOT NULL,
    roster_version bigint DEFAULT 0 NOT NULL,
    last_round bigint,
    open_rounds bigint DEFAULT 0 NOT NULL,
    releases bigint DEFAULT 0 NOT NULL,
    abandoned bigint DEFAULT 0 NOT NULL,
    devices bigint DEFAULT 0 NOT NULL,
    roster bytea,
    retired bigint,
    lineage bytea,
    reveals bigint DEFAULT 0 NOT NULL,
    collected bigint
);


--
-- Name: tasks_id_seq; Type: SEQUENCE; Schema: hushsum; Owner: -
--

ALTER TABLE hushsum.tasks ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME hushsum.tasks_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: verdicts; Type: TABLE; Schema: hushsum; Owner: -
--

CREATE TABLE hushsum.verdicts (
    task bigint NOT NULL,
    round bigint NOT NULL,
    device bytea NOT NULL,
    name bytea NOT NULL,
    share boolean NOT NULL,
    revealed boolean NOT NULL,
    checksum bigint
);


--
-- Data for Name: accounts; Type: TABLE DATA; Schema: hushsum; Owner: -
--

COPY hushsum.accounts (device, account) FROM stdin;
\\x82cfb54061bd4dcd55eedd0fb40d1ea7	\\x9b7d034eb32c134101d969edacd9229fef00010200b8382c35
\\xd4e8313ad5139a5a3f238122fe94f7d2	\\x9b7d034eb32c134101d969edacd9229fef00010200b8382c35
\\x00000000000000000000000000000000	\\x01d969edacd9229fef000101000000000000000000ddca32eb
\.


--
-- Data for Name: blobs; Type: TABLE DATA; Schema: hushsum; Owner: -
--

COPY hushsum.blobs (task, round, kind, job, object, start, len, checksum) FROM stdin;
1	0	7	0	2	0	992	3287889686
1	1	3	0	1	0	261	724887946
\.


--
-- Data for Name: bodies; Type: TABLE DATA; Schema: hushsum; Owner: -
--

COPY hushsum.bodies (task, round, lane, object, start, len, device, checksum) FROM stdin;
\.


--
-- Data for Name: devices; Type: TABLE DATA; Schema: hushsum; Owner: -
--

COPY hushsum.devices (task, id, pair_key, changes) FROM stdin;
1	\\xd4e8313ad5139a5a3f238122fe94f7d2	\\x02f5bcec2839971367362c987e6bc23eb783de43d5f90dfcbf6994e28add75a3	\\x0400000000000000
1	\\xb85f5e6ee90349550925c58109e62d42	\\x7884a1a28044bec76b25e6dccf3d2435ca060c4379f6223918780b561dfd7ff8	\\x0300000000000000
1	\\x57871469e843dc39aee95b4594af0f86	\\xfbc2ed2cc061a5cb38c6e8e308e579f57ac34eb3934f5490ace09f76e4e41a97	\\x0100000000000000
1	\\x82cfb54061bd4dcd55eedd0fb40d1ea7	\\xef0418094403aa2947bac4765fdd89537c6bf3945dc653ffa015a3edc1a521f8	\\x0200000000000000
\.


--
-- Data for Name: jobs; Type: TABLE DATA; Schema: hushsum; Owner: -
--

COPY hushsum.jobs (id, task, round, kind, name, turn, until, summed, done, refused) FROM stdin;
1	1	-1	0	\\x	2	2026-01-01 03:38:38.92655+00	0	f	\N
\.


--
-- Data for Name: litter; Type: TABLE DATA; Schema: hushsum; Owner: -
--

COPY hushsum.litter (task, round, place) FROM stdin;
1	1	bodies
1	1	segments
1	1	verdicts
\.


--
-- Data for Name: marks; Type: TABLE DATA; Schema: hushsum; Owner: -
--

COPY hushsum.marks (lineage, aggregator, mark) FROM stdin;
\\xd969edacd9229fef84169580c1b061c3d677df3fa62cb44c7d6b43d63afe56bc	0	\\x7b226e6578745f726f756e64223a322c2272656c6561736573223a312c226162616e646f6e6564223a302c2272657665616c73223a302c22746167223a223066613461306234663062323133383366616161343037613865396630616132227d
\.


--
-- Data for Name: objects; Type: TABLE DATA; Schema: hushsum; Owner: -
--

COPY hushsum.objects (id, state, due) FROM stdin;
1	1	2027-01-01 09:38:40.422201+00
2	1	2027-01-01 09:38:40.432279+00
\.


--
-- Data for Name: partials; Type: TABLE DATA; Schema: hushsum; Owner: -
--

COPY hushsum.partials (task, round, device, handle, header, clock, segments, missing, later, touched, nonces) FROM stdin;
\.


--
-- Data for Name: reports; Type: TABLE DATA; Schema: hushsum; Owner: -
--

COPY hushsum.reports (task, round, device, nonce, tags, stage) FROM stdin;
\.


--
-- Data for Name: rounds; Type: TABLE DATA; Schema: hushsum; Owner: -
--

COPY hushsum.rounds (task, round, message, roster_version, phase, list, devices, deadline, ended, seconds, lost) FROM stdin;
1	2	\\x01020000000d317487ece807151723eddb4c1a6461ff62c7211d72a873af0c32722cdeef6300005d080000596e7222fb53ca4410a811bd7faca417f58803446ea7e881a1ba2620c88e81fd772f0000000000000001b393978842a0fa3da3056fafc1bafeda7f41095b95af387e8ec3e098bcd3e316e4aa7b3c4775db491b00000000000000	4	0	\N	4	1798775320848	\N	600	\N
1	1	\\x0101000000b393978842a0fa3d3e1470196f098f473f9678e72463cb65ec4ab5581856c2e400002d080000290322b50d3ad820dd0931cb72f918407fef8a0a7955a8caf984a14bbbf492a19b2f0000000000000000	4	2	\\x010100000002000000b8bf92313b67d7d7c9b9eaee5a175da98c6cce3664c2406015d56823d7915ec7	4	1798775319488	32503680000000	600	\N
\.


--
-- Data for Name: segments; Type: TABLE DATA; Schema: hushsum; Owner: -
--

COPY hushsum.segments (task, round, device, number, bytes) FROM stdin;
\.


--
-- Data for Name: server; Type: TABLE DATA; Schema: hushsum; Owner: -
--

COPY hushsum.server ("only", version, key, folder, marked) FROM stdin;
t	2	\\x61df91a79d0c45472eea1a54549cde5c72c7d15ff6a67896eab72431c04a5b4a	300f06d2-e534-4d1b-aa4f-a82670bc01d5	t
\.


--
-- Data for Name: tallies; Type: TABLE DATA; Schema: hushsum; Owner: -
--

COPY hushsum.tallies (task, round, slot, reports, summed, refused, rejected, partials) FROM stdin;
\.


--
-- Data for Name: tasks; Type: TABLE DATA; Schema: hushsum; Owner: -
--

COPY hushsum.tasks (id, digest, roster_version, last_round, open_rounds, releases, abandoned, devices, roster, retired, lineage, reveals, collected) FROM stdin;
1	\\xd969edacd9229fef84169580c1b061c3d677df3fa62cb44c7d6b43d63afe56bc	4	2	1	1	0	4	\\x7d5e968a94adfeeab932d0caa70c7578351bf7b0a8fcf961167095ab94c94a11	\N	\\xd969edacd9229fef84169580c1b061c3d677df3fa62cb44c7d6b43d63afe56bc	0	1
\.


--
-- Data for Name: verdicts; Type: TABLE DATA; Schema: hushsum; Owner: -
--

COPY hushsum.verdicts (task, round, device, name, share, revealed, checksum) FROM stdin;
\.


--
-- Name: jobs_id_seq; Type: SEQUENCE SET; Schema: hushsum; Owner: -
--

SELECT pg_catalog.setval('hushsum.jobs_id_seq', 1, true);


--
-- Name: objects_id_seq; Type: SEQUENCE SET; Schema: hushsum; Owner: -
--

SELECT pg_catalog.setval('hushsum.objects_id_seq', 2, true);


--
-- Name: tallies_slot_seq; Type: SEQUENCE SET; Schema: hushsum; Owner: -
--

SELECT pg_catalog.setval('hushsum.tallies_slot_seq', 1, false);


--
-- Name: tasks_id_seq; Type: SEQUENCE SET; Schema: hushsum; Owner: -
--

SELECT pg_catalog.setval('hushsum.tasks_id_seq', 1, true);


--
-- Name: accounts accounts_pkey; Type: CONSTRAINT; Schema: hushsum; Owner: -
--

ALTER TABLE ONLY hushsum.accounts
    ADD CONSTRAINT accounts_pkey PRIMARY KEY (device);


--
-- Name: blobs blobs_pkey; Type: CONSTRAINT; Schema: hushsum; Owner: -
--

ALTER TABLE ONLY hushsum.blobs
    ADD CONSTRAINT blobs_pkey PRIMARY KEY (task, round, kind, job);


--
-- Name: bodies bodies_pkey; Type: CONSTRAINT; Schema: hushsum; Owner: -
--

ALTER TABLE ONLY hushsum.bodies
    ADD CONSTRAINT bodies_pkey PRIMARY KEY (task, round, device);


--
-- Name: devices devices_pkey; Type: CONSTRAINT; Schema: hushsum; Owner: -
--

ALTER TABLE ONLY hushsum.devices
    ADD CONSTRAINT devices_pkey PRIMARY KEY (task, id);


--
-- Name: jobs jobs_pkey; Type: CONSTRAINT; Schema: hushsum; Owner: -
--

ALTER TABLE ONLY hushsum.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);


--
-- Name: jobs jobs_task_kind_round_name_key; Type: CONSTRAINT; Schema: hushsum; Owner: -
--

ALTER TABLE ONLY hushsum.jobs
    ADD CONSTRAINT jobs_task_kind_round_name_key UNIQUE (task, kind, round, name);


--
-- Name: litter litter_pkey; Type: CONSTRAINT; Schema: hushsum; Owner: -
--

ALTER TABLE ONLY hushsum.litter
    ADD CONSTRAINT litter_pkey PRIMARY KEY (task, round, place);


--
-- Name: marks marks_pkey; Type: CONSTRAINT; Schema: hushsum; Owner: -
--

ALTER TABLE ONLY hushsum.marks
    ADD CONSTRAINT marks_pkey PRIMARY KEY (lineage, aggregator);


--
-- Name: objects objects_pkey; Type: CONSTRAINT; Schema: hushsum; Owner: -
--

ALTER TABLE ONLY hushsum.objects
    ADD CONSTRAINT objects_pkey PRIMARY KEY (id);


--
-- Name: partials partials_pkey; Type: CONSTRAINT; Schema: hushsum; Owner: -
--

ALTER TABLE ONLY hushsum.partials
    ADD CONSTRAINT partials_pkey PRIMARY KEY (device, task, round);


--
-- Name: reports reports_pkey; Type: CONSTRAINT; Schema: hushsum; Owner: -
--

ALTER TABLE ONLY hushsum.reports
    ADD CONSTRAINT reports_pkey PRIMARY KEY (task, round, device);


--
-- Name: rounds rounds_pkey; Type: CONSTRAINT; Schema: hushsum; Owner: -
--

ALTER TABLE ONLY hushsum.rounds
    ADD CONSTRAINT rounds_pkey PRIMARY KEY (task, round);


--
-- Name: segments segments_pkey; Type: CONSTRAINT; Schema: hushsum; Owner: -
--

ALTER TABLE ONLY hushsum.segments
    ADD CONSTRAINT segments_pkey PRIMARY KEY (task, round, device, number);


--
-- Name: server server_pkey; Type: CONSTRAINT; Schema: hushsum; Owner: -
--

ALTER TABLE ONLY hushsum.server
    ADD CONSTRAINT server_pkey PRIMARY KEY ("only");


--
-- Name: tallies tallies_pkey; Type: CONSTRAINT; Schema: hushsum; Owner: -
--

ALTER TABLE ONLY hushsum.tallies
    ADD CONSTRAINT tallies_pkey PRIMARY KEY (task, round, slot);


--
-- Name: tasks tasks_digest_key; Type: CONSTRAINT; Schema: hushsum; Owner: -
--

ALTER TABLE ONLY hushsum.tasks
    ADD CONSTRAINT tasks_digest_key UNIQUE (digest);


--
-- Name: tasks tasks_pkey; Type: CONSTRAINT; Schema: hushsum; Owner: -
--

ALTER TABLE ONLY hushsum.tasks
    ADD CONSTRAINT tasks_pkey PRIMARY KEY (id);


--
-- Name: verdicts verdicts_pkey; Type: CONSTRAINT; Schema: hushsum; Owner: -
--

ALTER TABLE ONLY hushsum.verdicts
    ADD CONSTRAINT verdicts_pkey PRIMARY KEY (task, round, device);


--
-- Name: blobs_object_idx; Type: INDEX; Schema: hushsum; Owner: -
--

CREATE INDEX blobs_object_idx ON hushsum.blobs USING btree (object);


--
-- Name: bodies_lane_object_idx; Type: INDEX; Schema: hushsum; Owner: -
--

CREATE INDEX bodies_lane_object_idx ON hushsum.bodies USING btree (lane, object);


--
-- Name: bodies_object_idx; Type: INDEX; Schema: hushsum; Owner: -
--

CREATE INDEX bodies_object_idx ON hushsum.bodies USING btree (object);


--
-- Name: partials_handle_idx; Type: INDEX; Schema: hushsum; Owner: -
--

CREATE INDEX partials_handle_idx ON hushsum.partials USING btree (handle);


--
-- Name: rounds_task_ended_round_idx; Type: INDEX; Schema: hushsum; Owner: -
--

CREATE INDEX rounds_task_ended_round_idx ON hushsum.rounds USING btree (task, ended, round);


--
-- Name: tasks_lineage_idx; Type: INDEX; Schema: hushsum; Owner: -
--

CREATE INDEX tasks_lineage_idx ON hushsum.tasks USING btree (lineage);


--
-- PostgreSQL database dump complete
--

\unrestrict YkNYywskrLDGVRMQ79zEWRLZeFYuCLceeJ0fq1sCOZgeQRe6iHrij69Zv9z1JBh

