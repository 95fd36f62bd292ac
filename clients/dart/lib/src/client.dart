import 'dart:async';
import 'dart:convert';
import 'dart:math';

import 'events.dart';
import 'exception.dart';
import 'no_transport.dart' if (dart.library.io) 'io_transport.dart';
import 'records.dart';
import 'requester.dart';
import 'transport.dart';

const _maxDecisions = 200;

/// What one signed-in user can do. Every request is safe to repeat, so each is retried after a transient failure.
final class YadaClient {
  /// [url] is where the service is mounted, without `/v1`.
  YadaClient(Uri url, {TokenSource? getToken, Transport? transport, Patience patience = const Patience()})
    : _url = url,
      _requester = Requester(transport ?? defaultTransport(), getToken, patience) {
    if (!url.isScheme('https') && !url.isScheme('http')) {
      throw ArgumentError.value(url, 'url', 'Must start with https:// or http://');
    }
  }

  final Uri _url;
  final Requester _requester;
  final _closing = Stopper();

  /// Keep one with an unsent message, and [submit] is safe to call again even after the app restarts.
  static String newIdempotencyKey() {
    final random = Random.secure();
    return base64Url.encode([for (var i = 0; i < 18; i++) random.nextInt(256)]);
  }

  /// Sends a message. [page] is what the user is looking at, as JSON. A repeated key gives the same run.
  Future<Run> submit(
    String input, {
    String? conversationId,
    String? agent,
    Object? page,
    String? idempotencyKey,
  }) async {
    final body = {'input': input, 'conversation_id': conversationId, 'agent': agent, 'page': page};
    final headers = {'idempotency-key': idempotencyKey ?? newIdempotencyKey()};
    return Run.fromJson(await _call('POST', ['runs'], body: body, headers: headers));
  }

  Future<Run> get(String runId) async => Run.fromJson(await _call('GET', ['runs', runId]));

  /// The run once it needs a decision or has ended.
  Future<Run> wait(String runId) async {
    final seconds = min(_requester.patience.silence.inMilliseconds / 2000, 30);
    while (true) {
      final run = Run.fromJson(await _call('GET', ['runs', runId], query: {'wait': seconds}));
      if (!run.status.isBusy) return run;
    }
  }

  /// Each event with an id above [after], once and in order, until the run ends.
  ///
  /// A lost connection is reported to [onInterrupted] and made again. Cancelling the subscription does not stop the run.
  Stream<Event> events(String runId, {int after = 0, void Function(YadaException)? onInterrupted}) {
    final stopper = Stopper();
    Completer<void>? resumed;
    final events = StreamController<Event>(
      onPause: () => resumed = Completer(),
      onResume: () => resumed?.complete(),
      onCancel: stopper.stop,
    );
    // While the listener is paused, events wait in the network and not in memory.
    Future<void>? deliver(Event event) {
      events.add(event);
      return events.isPaused ? resumed?.future : null;
    }

    events.onListen = () async {
      try {
        await _closing.race(_follow(runId, after, stopper, deliver, onInterrupted));
      } catch (error, trace) {
        if (!stopper.isStopped && !_closing.isStopped) events.addError(error, trace);
      }
      stopper.stop();
      await events.close();
    };
    return events.stream;
  }

  /// Stops a run. If a write is in flight, the run ends once that has an outcome.
  Future<Run> cancel(String runId) async => Run.fromJson(await _call('POST', ['runs', runId, 'cancel']));

  /// Records a thumb up or down, or takes it back with null.
  Future<Run> feedback(String runId, Rating? rating) async =>
      Run.fromJson(await _call('POST', ['runs', runId, 'feedback'], body: {'rating': rating?.name}));

  Future<Operation> operation(String id) async => Operation.fromJson(await _call('GET', ['operations', id]));

  /// Approves the operation whose card, with this digest, the user was shown.
  Future<Operation> approve(String id, {required String digest}) async =>
      Operation.fromJson(await _call('POST', ['operations', id, 'approve'], body: {'digest': digest}));

  Future<Operation> deny(String id, {String? reason}) async =>
      Operation.fromJson(await _call('POST', ['operations', id, 'deny'], body: {'reason': reason}));

  /// Many decisions, each with its own result.
  Future<List<DecisionResult>> decide(List<Decision> decisions) async {
    final results = <DecisionResult>[];
    for (var start = 0; start < decisions.length; start += _maxDecisions) {
      final body = {'decisions': decisions.sublist(start, min(start + _maxDecisions, decisions.length))};
      final reply = await _call('POST', ['operations', 'decisions'], body: body);
      results.addAll(listOf(reply['results'], DecisionResult.fromJson));
    }
    return results;
  }

  /// Most recently used first.
  Future<ConversationPage> conversations({String? cursor, int? limit}) async =>
      ConversationPage.fromJson(await _call('GET', ['conversations'], query: {'cursor': ?cursor, 'limit': ?limit}));

  /// Its latest turns, or those before [cursor].
  Future<Conversation> conversation(String id, {String? cursor, int? limit}) async =>
      Conversation.fromJson(await _call('GET', ['conversations', id], query: {'cursor': ?cursor, 'limit': ?limit}));

  /// Succeeds also if it is gone already, which is what a retry finds after a lost reply.
  Future<void> deleteConversation(String id) async {
    try {
      await _call('DELETE', ['conversations', id]);
    } on YadaException catch (error) {
      if (error.code != 'not_found') rethrow;
    }
  }

  /// Ends every stream, and fails every request with the code `closed`. Runs go on.
  void close() {
    _closing.stop();
    _requester.close();
  }

  Uri _locate(List<String> path, [Map<String, Object> query = const {}]) => _url.replace(
    pathSegments: [..._url.pathSegments.where((each) => each.isNotEmpty), 'v1', ...path],
    queryParameters: query.isEmpty ? null : query.map((name, value) => MapEntry(name, '$value')),
  );

  Future<Json> _call(
    String method,
    List<String> path, {
    Map<String, Object> query = const {},
    Map<String, String> headers = const {},
    Json? body,
    Stopper? stopper,
  }) async {
    stopper ??= _closing;
    final bytes = body == null ? null : utf8.encode(jsonEncode(body));
    headers = {...headers, 'accept': 'application/json', if (body != null) 'content-type': 'application/json'};
    for (var failures = 0; ; failures++) {
      try {
        final reply = StringBuffer();
        await _requester.send(method, _locate(path, query), headers, bytes, stopper, reply.write);
        return method == 'DELETE' && reply.isEmpty ? {} : decode('$reply');
      } on YadaException catch (error) {
        final isLast = failures + 1 >= _requester.patience.attempts || _requester.isTooLong(error.retryAfter);
        if (!error.isTransient || isLast) rethrow;
        await _requester.pause(failures, error.retryAfter, stopper);
      }
    }
  }

  Future<void> _follow(
    String runId,
    int after,
    Stopper stopper,
    Future<void>? Function(Event) onEvent,
    void Function(YadaException)? onInterrupted,
  ) async {
    final path = ['runs', runId, 'events'];
    var hasEnded = false;
    for (var failures = 0; ; failures++) {
      final data = <String>[];
      Future<void>? onLine(String line) {
        if (line.startsWith('data:')) data.add(line.substring('data:'.length));
        if (line.isNotEmpty) return null;
        failures = 0; // a heartbeat also shows that the connection is good
        if (data.isEmpty) return null;
        final event = Event.fromJson(decode(data.join('\n')));
        data.clear();
        after = event.id;
        hasEnded = hasEnded || event is RunEnded;
        return onEvent(event);
      }

      try {
        final url = _locate(path, {'after': after});
        await _requester.send('GET', url, {'accept': 'text/event-stream'}, null, stopper, onLine);
        if (hasEnded) return;
        // A stream closes in the same way when a node stops and when `after` is past the run's end.
        final rest = await _call('GET', path, query: {'after': after}, stopper: stopper);
        if ((rest['events'] as List).isEmpty && RunStatus.values.byName(rest['status'] as String).hasEnded) return;
        throw YadaException('network', 'The stream closed before the run ended.');
      } on YadaException catch (error) {
        if (hasEnded) return;
        if (!error.isTransient && error.status != 429) rethrow;
        onInterrupted?.call(error);
        await _requester.pause(failures, error.retryAfter, stopper);
      }
    }
  }
}
