// Run against the real service by tests/clients/test_dart.py, as: dart scenarios.dart URL SCENARIO
import 'dart:async';
import 'dart:convert';
import 'dart:io';

import 'package:yada_client/src/io_transport.dart';
import 'package:yada_client/src/requester.dart' show decode;
import 'package:yada_client/yada_client.dart';

const story = 'Once upon a time 🌧 there was\na «shop».';
const quick = Patience(firstDelay: Duration(milliseconds: 10), longestDelay: Duration(milliseconds: 100));

late final Uri url;

YadaClient connect({String user = 'ann', Transport? transport, Patience patience = quick}) =>
    YadaClient(url, getToken: ({required refresh}) => user, transport: transport, patience: patience);

void expect(Object? actual, Object? expected) {
  if ('$actual' != '$expected') throw StateError('Expected $expected, but got $actual');
}

Future<String> refusal(Future<Object?> request) =>
    request.then((_) => 'no refusal', onError: (Object error) => (error as YadaException).code);

Future<void> tellShop(String what) async {
  final http = HttpClient();
  await (await (await http.postUrl(url.resolve('/shop/$what'))).close()).drain<void>();
  http.close();
}

/// The real transport, with something done to each response.
final class Meddler implements Transport {
  Meddler(this.meddle);

  final Future<TransportResponse> Function(TransportRequest, TransportResponse) meddle;
  final _real = defaultTransport();

  @override
  Future<TransportResponse> send(TransportRequest request) async => meddle(request, await _real.send(request));

  @override
  void close() => _real.close();
}

/// Answers with [start], and then with [again] for ever if there is one.
final class Mock implements Transport {
  Mock(this.start, {this.again, this.status = 200, this.headers = const {}});

  final String start;
  final String? again;
  final int status;
  final Map<String, String> headers;
  var requests = 0, chunks = 0;

  @override
  Future<TransportResponse> send(TransportRequest request) async {
    requests++;
    return TransportResponse(status, headers, _body());
  }

  Stream<List<int>> _body() async* {
    yield utf8.encode(start);
    for (final chunk = utf8.encode(again ?? ''); again != null; chunks++) {
      yield await Future(() => chunk);
    }
  }

  @override
  void close() {}
}

String event(String type, [String text = '']) =>
    'data: ${jsonEncode({'id': 1, 'run_id': 'r', 'type': type, 'message_id': 'm', 'text': text})}\n\n';

Future<void> conversations(YadaClient yada) async {
  final run = await yada.submit('stock', page: {'order': 7});
  final events = await yada.events(run.id).toList();
  expect([events.first.runtimeType, events.last.runtimeType], [RunStarted, RunCompleted]);
  expect(events.whereType<ToolProgress>().single.text, 'Counting');
  expect(events.whereType<ToolFinished>().single.display, '[{left: 3}]');
  expect(events.whereType<MessageFinished>().single.text, 'Done.');
  expect(await yada.events(run.id, after: events.last.id).length, 0);
  expect((await yada.feedback(run.id, Rating.up)).feedback, Rating.up);

  final failing = await yada.submit('fail', conversationId: run.conversationId);
  expect((await yada.events(failing.id).last as RunFailed).error.code, (await yada.get(failing.id)).error!.code);
  final latest = await yada.conversation(run.conversationId, limit: 1);
  final earlier = await yada.conversation(run.conversationId, cursor: latest.nextCursor);
  expect([earlier.turns.single.run.id, latest.turns.single.run.id], [run.id, failing.id]);

  final other = await yada.submit('hang');
  expect(await refusal(yada.submit('hello', conversationId: other.conversationId)), 'conversation_busy');
  expect((await yada.cancel(other.id)).status, RunStatus.cancelled);
  final page = await yada.conversations(limit: 1);
  expect((await yada.conversations(cursor: page.nextCursor)).conversations.single.title, 'stock');
  await yada.deleteConversation(other.conversationId);
  expect(await refusal(yada.events(other.id).toList()), 'not_found');
}

Future<void> decisions(YadaClient yada) async {
  final run = await yada.wait((await yada.submit('refund 1 2 3 4')).id);
  final [a, b, c, d] = run.operations;
  expect([a.preview.summary, a.preview.changes.single.after, a.arguments], '[Refund order 1, refunded, {order: 1}]');
  expect(await refusal(yada.approve(a.id, digest: b.digest)), 'digest_mismatch');
  await yada.approve(a.id, digest: a.digest);
  expect((await yada.deny(b.id, reason: 'No')).message, 'No');
  await yada.wait(run.id);
  await tellShop('change');
  final results = await yada.decide([
    Decision.approve(c.id, digest: c.digest),
    Decision.deny(d.id),
    Decision.deny(a.id),
  ]);
  expect(results.map((each) => each.error?.code), '(null, null, not_proposed)');
  expect((await yada.wait(run.id)).operations.map((each) => each.status.name), '(succeeded, denied, stale, denied)');
  expect((await yada.operation(c.id)).status, OperationStatus.stale);
}

Future<void> lostReplies(YadaClient _) async {
  var replies = 0;
  final yada = connect(
    transport: Meddler((request, response) async {
      if (replies++ % 3 == 2) return response;
      await response.body.drain<void>();
      if (replies % 3 == 1) throw const SocketException('reset');
      return TransportResponse(502, {}, Stream.value(utf8.encode('<h1>Bad Gateway</h1>')));
    }),
  );
  final run = await yada.wait((await yada.submit('refund 1')).id);
  await yada.approve(run.operations.single.id, digest: run.operations.single.digest);
  expect((await yada.wait(run.id)).output, 'Done.');
  yada.close();
}

Future<void> tokens(YadaClient _) async {
  var token = 'expired', refreshes = 0, refusals = 0;
  final allRefused = Completer<void>();
  final yada = YadaClient(
    url,
    transport: Meddler((request, response) async {
      if (response.status != 401) return response;
      final body = await response.body.toList();
      if (++refusals == 3) Timer.run(allRefused.complete);
      return TransportResponse(401, response.headers, Stream.fromIterable(body));
    }),
    getToken: ({required refresh}) async {
      if (!refresh) return token;
      refreshes++;
      await allRefused.future;
      return token = 'ann';
    },
  );
  await Future.wait([for (var i = 0; i < 3; i++) yada.conversations()]);
  expect(refreshes, 1);
  final stranger = connect(user: 'nobody');
  expect(await refusal(stranger.submit('hello')), 'unauthenticated');
  yada.close();
  stranger.close();
}

/// The first stream goes silent, and the second breaks inside a character. All arrive a byte at a time.
Future<void> badNetwork(YadaClient steady) async {
  var streams = 0;
  final yada = connect(
    patience: const Patience(firstDelay: Duration(milliseconds: 10), silence: Duration(seconds: 1)),
    transport: Meddler((request, response) async {
      if (request.headers['accept'] != 'text/event-stream') return response;
      var bytes = response.body.expand((chunk) => chunk);
      if (++streams == 1)
        bytes = bytes.where((_) => false).transform(StreamTransformer.fromHandlers(handleDone: (_) {}));
      if (streams == 2) bytes = bytes.takeWhile((byte) => byte != 0x8c);
      return TransportResponse(response.status, response.headers, bytes.map((byte) => [byte]));
    }),
  );
  await tellShop('go-on');
  final run = await steady.wait((await steady.submit('story')).id);
  final events = await yada.events(run.id).toList();
  expect(events.map((each) => each.id).toList(), await steady.events(run.id).map((each) => each.id).toList());
  expect([events.whereType<MessageFinished>().single.text, streams >= 3], [story, true]);
  yada.close();
}

/// The test restarts the service once it has been told to.
Future<void> restart(YadaClient yada) async {
  final run = await yada.submit('story');
  final shown = <String, String>{}, ids = <int>[];
  var interruptions = 0;
  await for (final event in yada.events(run.id, onInterrupted: (_) => interruptions++)) {
    ids.add(event.id);
    if (event is MessageDiscarded) shown.remove(event.messageId);
    if (event is MessageFinished) shown[event.messageId] = event.text;
    if (event is TextDelta) {
      shown[event.messageId] = (shown[event.messageId] ?? '') + event.text;
      if (interruptions == 0) await tellShop('change');
    }
  }
  expect([shown.values.single, interruptions > 0], [story, true]);
  expect(ids, ids.toSet().toList()..sort());
}

/// The program must also exit by itself, which it cannot while a socket or a timer is left.
Future<void> closing(YadaClient yada) async {
  final run = await yada.wait((await yada.submit('refund 1')).id);
  await yada.events(run.id).firstWhere((event) => event is RunWaiting);
  final seen = yada.events(run.id).map((event) => event is RunWaiting ? yada.close() : null);
  await seen.drain<void>();
  expect(await refusal(yada.get(run.id)), 'closed');
}

Future<void> numbers(YadaClient _) async {
  const long = '18446744073709551615';
  final decoded = decode('{"a": [$long, -$long, 9223372036854775807, 0.$long, "\\"$long"]}');
  expect(jsonEncode(decoded['a']), '["$long","-$long",9223372036854775807,${double.parse('0.$long')},"\\"$long"]');
}

Future<void> limits(YadaClient _) async {
  final piece = 'x' * 100000;
  for (final mock in [
    Mock('data: ', again: piece),
    Mock('', again: 'data: $piece\n'),
    Mock('data: [1234567890123456, "${r'\"' * 200000}\n\n'),
  ]) {
    expect([await refusal(connect(transport: mock).events('r').toList()), mock.requests], ['bad_response', 1]);
  }
  for (final mock in [
    Mock('', again: piece),
    Mock('', again: piece, status: 403),
    Mock('', status: 503, headers: {'retry-after': '86400'}),
  ]) {
    expect([await refusal(connect(transport: mock).get('r')), mock.requests], ['bad_response', 1]);
  }
  final large = Mock('', again: event('text.delta', piece * 39));
  expect(await connect(transport: large).events('r').take(3).length, 3);
  expect((decode('{"id": 18446744073709551615, "a": "${r'\n' * 8000000}"}')['a'] as String).length, 8000000);

  final batches = Mock('{"results": []}');
  await connect(transport: batches).decide([for (var i = 0; i < 401; i++) Decision.deny('$i')]);
  expect(batches.requests, 3);
}

/// The server's replies never end and never go silent. It serves until the client has dropped each connection.
Future<void> trickling(YadaClient _) async {
  const patience = Patience(attempts: 2, firstDelay: Duration.zero, reply: Duration(milliseconds: 100));
  for (final status in [200, 403]) {
    final server = await ServerSocket.bind(InternetAddress.loopbackIPv4, 0);
    final dropped = server.take(2).asyncMap((socket) async {
      socket.done.ignore();
      socket.write('HTTP/1.1 $status Slow\r\ncontent-length: 60000\r\n\r\n');
      final drip = Timer.periodic(const Duration(milliseconds: 10), (_) => socket.write(' '));
      await socket.drain<void>().catchError((_) {});
      drip.cancel();
      socket.destroy();
    }).length;
    final yada = YadaClient(Uri.parse('http://127.0.0.1:${server.port}'), patience: patience);
    expect([await refusal(yada.get('r')), await dropped], ['network', 2]);
    yada.close();
  }
  final stream = Mock('', again: event('text.delta'));
  final events = connect(transport: stream, patience: patience).events('r');
  await events.take(3).asyncMap((_) => Future<void>.delayed(patience.reply)).drain<void>();
  expect(stream.requests, 1);
}

Future<void> pausing(YadaClient _) async {
  final mock = Mock('', again: event('text.delta'));
  var seen = 0;
  await for (final _ in connect(transport: mock).events('r')) {
    for (var turn = 0; turn < 20; turn++) {
      await Future(() {});
    }
    if (++seen == 20) break;
  }
  expect(mock.chunks < 2 * seen, true);
}

Future<void> main(List<String> arguments) async {
  url = Uri.parse(arguments[0]);
  final scenarios = {
    'conversations': conversations,
    'decisions': decisions,
    'lostReplies': lostReplies,
    'tokens': tokens,
    'badNetwork': badNetwork,
    'restart': restart,
    'closing': closing,
    'numbers': numbers,
    'limits': limits,
    'trickling': trickling,
    'pausing': pausing,
  };
  final yada = connect();
  await scenarios[arguments[1]]!(yada);
  yada.close();
}
