openapi: 3.1.0
info:
  title: hushsum
  version: "1"
  description: >-
    The routes of `hushsum serve`, on an aggregator's three ports and a dealer's. Binary bodies are the messages of protocol.md.
    Any route may answer 429 or 503, with Retry-After.
tags:
  - name: devices
    description: The leader's port `[http] listen`. Packets and reports authenticate themselves.
  - name: hosts
    description: >-
      The port `listen`, in TLS 1.3 with raw Ed25519 public keys on both sides. A key that has no
      role in any task fails the handshake. Every call can be repeated.
  - name: monitor
    description: The port `monitor`. A dealer's has only /healthz.
  - name: dealer
    description: A dealer's port `listen`, in the same TLS, for the keys in its `deals_to`.

paths:
  /v1/packets:
    post:
      tags: [devices]
      summary: One packet of a device, of at most 65,565 bytes
      requestBody: { $ref: "#/components/requestBodies/Bytes" }
      responses:
        "200": { $ref: "#/components/responses/Bytes", description: "The answer packet; to a radio's request, up to 32 packets, joined." }
        "204": { description: A frame that does not ask was taken. }
        "403": { $ref: "#/components/responses/Problem", description: "Its device, handle or tag is unknown or wrong. A radio's poll gets a packet instead." }
        default: { $ref: "#/components/responses/Problem" }
  /v1/reports:
    post:
      tags: [devices]
      summary: One whole report
      description: >-
        The answer may come before the body has ended. Only HTTPS vouches for it; a begin packet
        with the same header gets the reply under the leader's tag.
      requestBody: { $ref: "#/components/requestBodies/Bytes" }
      responses:
        "200":
          description: A report from this device is durable.
          content:
            application/json:
              schema:
                type: object
                required: [reply]
                properties:
                  reply: { enum: [stored, counted] }
        "400": { $ref: "#/components/responses/Problem", description: begin-again }
        "403": { $ref: "#/components/responses/Problem", description: "refused, also for a header that fails its tag" }
        "404": { $ref: "#/components/responses/Problem", description: unknown-task }
        "409": { $ref: "#/components/responses/Problem", description: wrong-model or full }
        "410": { $ref: "#/components/responses/Problem", description: late }
        default: { $ref: "#/components/responses/Problem" }
  /healthz:
    get:
      tags: [devices, monitor]
      summary: Whether the store works, and has room for reports
      responses:
        "200": { description: It does. }
        "503": { $ref: "#/components/responses/Problem" }
  /metrics:
    get:
      tags: [monitor]
      summary: For Prometheus
      responses:
        "200":
          description: The metrics of operating.md.
          content: { application/openmetrics-text: {} }

  /v1/tasks/{task}:
    parameters: [$ref: "#/components/parameters/Task"]
    get:
      tags: [hosts]
      summary: Where a task stands; for its collector, and the server's own identity
      responses:
        "200":
          description: Its status.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Status" }
        default: { $ref: "#/components/responses/Problem" }
  /v1/tasks/{task}/marks:
    parameters: [$ref: "#/components/parameters/Task"]
    post:
      tags: [hosts]
      summary: Trade marks, by which a restored store is noticed; for the collector and the leader
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Marks" }
      responses:
        "200":
          description: The aggregator's own mark, and for the leader the one that it keeps for it.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Marks" }
        default: { $ref: "#/components/responses/Problem" }
  /v1/tasks/{task}/model:
    parameters: [$ref: "#/components/parameters/Task"]
    put:
      tags: [hosts]
      summary: At the leader, keep the latest model for any device to fetch; for the collector
      description: A part with the JSON of a Notice, and then the model's bytes.
      requestBody: { $ref: "#/components/requestBodies/Bytes" }
      responses:
        "200": { description: It is durable. }
        default: { $ref: "#/components/responses/Problem" }
  /v1/tasks/{task}/rounds/{round}:
    parameters: [$ref: "#/components/parameters/Task", $ref: "#/components/parameters/Round"]
    get:
      tags: [hosts]
      summary: Where a round stands; for the same
      responses:
        "200":
          description: Its status.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Round" }
        default: { $ref: "#/components/responses/Problem" }
    put:
      tags: [hosts]
      summary: Open a round; for the collector, at the leader last
      description: A part with the round, and for the leader then the model's bytes.
      parameters:
        - name: seconds
          in: query
          required: true
          description: What devices are told of its length. Only the collector closes it.
          schema: { type: integer, minimum: 0, maximum: 4294967295 }
      requestBody: { $ref: "#/components/requestBodies/Bytes" }
      responses:
        "200": { description: It is open. }
        "409": { $ref: "#/components/responses/Problem", description: "round-conflict, not-open, too-many-rounds, budget-spent, too-few-turns, too-many-abandoned, not-repeatable or needs-noise" }
        default: { $ref: "#/components/responses/Problem" }
  /v1/tasks/{task}/rounds/{round}/absent:
    parameters: [$ref: "#/components/parameters/Task", $ref: "#/components/parameters/Round"]
    get:
      tags: [hosts]
      summary: At the leader, up to 1,000 devices that a round lacks; for the collector, and its own identity
      parameters:
        - name: after
          in: query
          schema: { $ref: "#/components/schemas/Device" }
      responses:
        "200":
          description: By rising id.
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [device, reason]
                  properties:
                    device: { $ref: "#/components/schemas/Device" }
                    reason: { enum: [missing, unfinished, refused, rejected] }
        default: { $ref: "#/components/responses/Problem" }
  /v1/tasks/{task}/rounds/{round}/close:
    parameters: [$ref: "#/components/parameters/Task", $ref: "#/components/parameters/Round"]
    post:
      tags: [hosts]
      summary: At the leader, sum and freeze a round, and have every aggregator seal its share; for the collector
      responses:
        "200": { $ref: "#/components/responses/Bytes", description: The MemberList. }
        "409": { $ref: "#/components/responses/Problem", description: "below-minimum, abandoned, damaged, second-sum, second-answer, or another aggregator's refusal, such as second-verdict" }
        default: { $ref: "#/components/responses/Problem" }
  /v1/tasks/{task}/rounds/{round}/abandon:
    parameters: [$ref: "#/components/parameters/Task", $ref: "#/components/parameters/Round"]
    post:
      tags: [hosts]
      summary: End a round without a release; for the collector
      responses:
        "200": { description: It is abandoned. }
        "409": { $ref: "#/components/responses/Problem", description: released }
        default: { $ref: "#/components/responses/Problem" }
  /v1/tasks/{task}/rounds/{round}/tallies:
    parameters: [$ref: "#/components/parameters/Task", $ref: "#/components/parameters/Round"]
    get:
      tags: [hosts]
      summary: This aggregator's share of the tallies of a held round; for the collector
      responses:
        "200": { $ref: "#/components/responses/Bytes", description: The SealedShare. }
        "409": { $ref: "#/components/responses/Problem", description: not-released }
        default: { $ref: "#/components/responses/Problem" }
  /v1/tasks/{task}/rounds/{round}/accept:
    parameters: [$ref: "#/components/parameters/Task", $ref: "#/components/parameters/Round"]
    post:
      tags: [hosts]
      summary: Release a held round; for the collector, at the leader last
      responses:
        "200": { description: It is released. }
        "409": { $ref: "#/components/responses/Problem", description: "not-released, abandoned or budget-spent" }
        default: { $ref: "#/components/responses/Problem" }
  /v1/tasks/{task}/rounds/{round}/share:
    parameters: [$ref: "#/components/parameters/Task", $ref: "#/components/parameters/Round"]
    get:
      tags: [hosts]
      summary: This aggregator's share; for the collector
      responses:
        "200": { $ref: "#/components/responses/Bytes", description: The SealedShare. }
        "409": { $ref: "#/components/responses/Problem", description: not-released }
        default: { $ref: "#/components/responses/Problem" }
  /v1/tasks/{task}/rounds/{round}/vet:
    parameters: [$ref: "#/components/parameters/Task", $ref: "#/components/parameters/Round"]
    post:
      tags: [hosts]
      summary: Which of some reports this aggregator would count; for the leader
      description: A part with Members.
      requestBody: { $ref: "#/components/requestBodies/Bytes" }
      responses:
        "200": { $ref: "#/components/responses/Bytes", description: The Verdicts. }
        "409": { $ref: "#/components/responses/Problem", description: not-open }
        default: { $ref: "#/components/responses/Problem" }
  /v1/tasks/{task}/rounds/{round}/reveal:
    parameters: [$ref: "#/components/parameters/Task", $ref: "#/components/parameters/Round"]
    post:
      tags: [hosts]
      summary: This aggregator's shares of a norm check's verdicts; for the leader
      description: A part with Reveal. The check itself is not HTTP; see protocol.md.
      requestBody: { $ref: "#/components/requestBodies/Bytes" }
      responses:
        "200": { $ref: "#/components/responses/Bytes", description: The Verdicts. }
        "409": { $ref: "#/components/responses/Problem", description: not-open or unknown-check }
        default: { $ref: "#/components/responses/Problem" }
  /v1/deals:
    post:
      tags: [dealer]
      summary: The caller's share of the randomness for one norm check
      description: An Order, of at most 1,024 bytes.
      requestBody: { $ref: "#/components/requestBodies/Bytes" }
      responses:
        "200": { $ref: "#/components/responses/Bytes", description: The Deal. }
        default: { $ref: "#/components/responses/Problem" }
  /v1/tasks/{task}/rounds/{round}/release:
    parameters: [$ref: "#/components/parameters/Task", $ref: "#/components/parameters/Round"]
    post:
      tags: [hosts]
      summary: Seal and store this aggregator's share; for the leader
      description: A part with the MemberList, and then parts with its Members.
      requestBody: { $ref: "#/components/requestBodies/Bytes" }
      responses:
        "200": { description: The share is durable. }
        "409":
          $ref: "#/components/responses/Problem"
          description: other-list, bad-list, not-admitted, below-minimum, above-maximum, abandoned or damaged
        default: { $ref: "#/components/responses/Problem" }

components:
  parameters:
    Task:
      name: task
      in: path
      required: true
      description: The task's digest.
      schema: { type: string, pattern: "^[0-9a-fA-F]{64}$" }
    Round:
      name: round
      in: path
      required: true
      schema: { type: integer, minimum: 0, maximum: 4294967295 }
  requestBodies:
    Bytes:
      required: true
      content: { application/octet-stream: {} }
  responses:
    Bytes:
      description: A message.
      content: { application/octet-stream: {} }
    Problem:
      description: >-
        A refusal. Beside those of each route, its name can be malformed (400), forbidden (403),
        unknown-task or unknown-round (404), unknown-route (404 or 405), too-large (413), busy (429 or 503),
        unavailable, other-deal or overtaken (503), or internal (500).
      headers:
        Retry-After:
          description: With 429 and 503, the seconds to wait.
          schema: { type: integer }
      content:
        application/json:
          schema:
            type: object
            required: [error, message]
            properties:
              error: { type: string, description: Its name. }
              message: { type: string, description: For people; the words may change. }
              host: { type: string, description: "With unavailable, the other host that the message is about." }
  schemas:
    Device:
      type: string
      pattern: "^[0-9a-fA-F]{32}$"
    Round:
      type: object
      required: [round, phase, roster, roster_changed, waiting, counted, refused, rejected, seconds_left]
      properties:
        round: { type: integer }
        kind: { enum: [train, evaluate, sum, noisy-sum] }
        attempt: { type: integer, description: How many rounds just before it asked the same. }
        phase: { enum: [open, frozen, released, abandoned] }
        roster: { type: integer, description: The devices on the roster that it pinned. }
        roster_changed: { type: boolean, description: Since it opened. }
        waiting: { type: integer, description: Reports that wait for the other aggregators. }
        counted: { type: integer }
        refused: { type: integer }
        rejected: { type: integer, description: Reports that have failed the norm check. }
        seconds_left: { type: integer }
        lost: { type: [string, "null"], description: Why this aggregator has abandoned it by itself. }
    Notice:
      type: [object, "null"]
      required: [kind, round, model, rounds, repeats, clipped]
      properties:
        kind: { enum: [latest, done, spent] }
        round: { type: integer, description: The round that has made the model; 0 before the first. }
        model: { type: string, pattern: "^[0-9a-fA-F]{64}$", description: Its digest. }
        rounds: { type: integer, description: How many have moved the model. }
        repeats: { type: integer, description: How many repeats those took. }
        clipped: { type: integer, description: The most devices that clipped one tensor in the last round. }
        bits: { type: [number, "null"], description: The fewest bits that a tensor kept in it. }
    Mark:
      type: [object, "null"]
      required: [next_round, releases, abandoned, reveals, tag]
      properties:
        next_round: { type: integer }
        releases: { type: integer }
        abandoned: { type: integer }
        reveals: { type: integer }
        tag: { type: string, pattern: "^[0-9a-f]{32}$" }
    Marks:
      type: object
      properties:
        mine: { $ref: "#/components/schemas/Mark", description: "The sender's own. The collector has none." }
        yours: { $ref: "#/components/schemas/Mark", description: "The receiver's, which the sender has kept." }
        collected: { type: [integer, "null"], description: "From the collector: the last round whose sum it has saved." }
    Status:
      type: object
      required: [aggregator, roster, last_round, budget, rounds, refusals, trouble]
      properties:
        aggregator: { type: integer, description: Its place in the task. }
        roster: { type: integer, description: The devices on its roster. }
        last_round: { type: [integer, "null"] }
        notice: { $ref: "#/components/schemas/Notice", description: What the collector has last told the leader. }
        budget:
          description: What this aggregator has spent, if the task has a cap. Without noise the last three are null.
          type: [object, "null"]
          required: [rounds, max_rounds, epsilon, max_epsilon, delta]
          properties:
            rounds: { type: integer, description: "Those that it has released; with turns, the training's rounds that are used." }
            max_rounds: { type: integer }
            epsilon: { type: [number, "null"] }
            max_epsilon: { type: [number, "null"] }
            delta: { type: [number, "null"] }
        statement:
          description: What the task's noise promises, with the numbers that docs/privacy.md works it out from.
          type: [object, "null"]
          required: [unit, neighbours, holds_against, rho, epsilon, delta, bound, values, rounds, turns, spacing, sigma, buffers, rho_of_metrics, rho_of_questions]
        rounds:
          description: Those that have not ended, and the last ten that have.
          type: array
          items: { $ref: "#/components/schemas/Round" }
        refusals:
          description: The last hundred since the server started. A device may be only a claim.
          type: array
          items:
            type: object
            required: [device, round, reason]
            properties:
              device: { $ref: "#/components/schemas/Device" }
              round: { type: integer }
              reason: { type: string }
        unknown:
          description: The last hundred devices whose polls the leader could not take. Each is only a claim.
          type: array
          items:
            type: object
            required: [device, reason]
            properties:
              device: { $ref: "#/components/schemas/Device" }
              reason: { type: string }
        trouble:
          type: array
          items: { type: string }
