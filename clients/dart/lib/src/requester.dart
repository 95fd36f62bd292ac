import 'dart:async';
import 'dart:convert';
import 'dart:math';

import 'exception.dart';
import 'records.dart';
import 'transport.dart';

/// Gives the user's token before each request. With `refresh`, the service has just refused the last one.
typedef TokenSource = FutureOr<String?> Function({required bool refresh});

const _maxEventBytes = 4000000, _maxReplyBytes = 64000000, _maxProblemBytes = 64000;

/// The next line is not read until it has finished.
typedef LineHandler = FutureOr<void> Function(String line);

/// How long the client waits, and how often it tries.
final class Patience {
  const Patience({
    this.attempts = 6,
    this.firstDelay = const Duration(milliseconds: 500),
    this.longestDelay = const Duration(seconds: 15),
    this.silence = const Duration(seconds: 45),
    this.reply = const Duration(seconds: 30),
  });

  /// Of one request. An event stream reconnects for as long as it has a listener.
  final int attempts;

  /// The pause after a failure doubles from the first to the longest, less up to half at random.
  final Duration firstDelay, longestDelay;

  /// A connection this quiet is dead. The service sends a heartbeat every 15 seconds.
  final Duration silence;

  /// For the whole body of a reply, however steadily it trickles. An event stream has no such limit.
  final Duration reply;
}

/// Interrupts whatever a request or a stream is waiting for.
final class Stopper {
  final _waiting = <void Function()>{};
  bool isStopped = false;

  void stop() {
    isStopped = true;
    for (final interrupt in _waiting.toList()) {
      interrupt();
    }
  }

  /// Unlike [Future.any], this leaves nothing behind on a long stream.
  Future<T> race<T>(Future<T> work) {
    final result = Completer<T>();
    void fail(Object error, [StackTrace? trace]) => result.isCompleted ? null : result.completeError(error, trace);
    void interrupt() => fail(YadaException('closed', 'The client was closed.'));
    work.then((value) => result.isCompleted ? null : result.complete(value), onError: fail);
    isStopped ? interrupt() : _waiting.add(interrupt);
    return result.future.whenComplete(() => _waiting.remove(interrupt));
  }
}

/// One attempt at a request, with the token and the timeouts. It fails with a [YadaException].
final class Requester {
  Requester(this._transport, this._token, this.patience);

  final Transport _transport;
  final TokenSource? _token;
  final Patience patience;
  final _random = Random();
  Future<String?>? _refreshing;

  /// Hands each line of a successful response to [onLine]. Neither of the service's formats breaks lines in text.
  Future<void> send(
    String method,
    Uri url,
    Map<String, String> headers,
    List<int>? body,
    Stopper stopper,
    LineHandler onLine,
  ) async {
    for (var refresh = false; ; refresh = true) {
      final token = await stopper.race(_tokenFor(refresh));
      final abandoned = Completer<void>();
      final signed = {...headers, if (token != null) 'authorization': 'Bearer ${token.trim()}'};
      final TransportResponse response;
      try {
        response = await _await(
          _transport.send(TransportRequest(method, url, signed, body, abandoned.future)),
          stopper,
        );
      } on YadaException {
        abandoned.complete();
        rethrow;
      }
      if (response.status < 300) {
        final isStream = headers['accept'] == 'text/event-stream';
        return _read(response, stopper, onLine, isStream ? _maxEventBytes : _maxReplyBytes, perEvent: isStream);
      }
      final problem = StringBuffer();
      try {
        await _read(response, stopper, problem.write, _maxProblemBytes);
      } on YadaException catch (error) {
        if (error.code != 'bad_response') rethrow;
        problem.clear(); // its status says enough
      }
      if (response.status != 401 || refresh || _token == null) throw _refusal(response, '$problem');
    }
  }

  Future<void> pause(int failures, Duration? atLeast, Stopper stopper) {
    final doubled = patience.firstDelay * (1 << min(failures, 20));
    final delay = (doubled < patience.longestDelay ? doubled : patience.longestDelay) * (1 - _random.nextDouble() / 2);
    final asked = isTooLong(atLeast) ? patience.silence : atLeast ?? Duration.zero;
    final elapsed = Completer<void>();
    final timer = Timer(asked > delay ? asked : delay, elapsed.complete);
    return stopper.race(elapsed.future).whenComplete(timer.cancel);
  }

  /// Whether a `Retry-After` asks for more than a user can be kept waiting.
  bool isTooLong(Duration? pause) => pause != null && pause > patience.silence;

  void close() => _transport.close();

  /// Requests that are refused together share one refresh, since a refresh token may be good for one use.
  Future<String?> _tokenFor(bool refresh) {
    final token = _refreshing ?? Future.sync(() => _token?.call(refresh: refresh));
    return refresh ? _refreshing ??= token.whenComplete(() => _refreshing = null) : token;
  }

  Future<void> _read(
    TransportResponse response,
    Stopper stopper,
    LineHandler onLine,
    int limit, {
    bool perEvent = false,
  }) async {
    var held = 0;
    final bytes = response.body.map((chunk) {
      // A chunk is not judged before it is read, since it may hold many events.
      if (held > limit) {
        final what = perEvent ? 'An event' : 'A reply';
        throw YadaException('bad_response', '$what is over ${limit ~/ 1000000} MB. Check the URL and any proxy.');
      }
      held += chunk.length;
      return chunk;
    });
    // A connection can break inside a character.
    final text = const Utf8Decoder(allowMalformed: true).bind(bytes);
    final lines = StreamIterator(const LineSplitter().bind(text.timeout(patience.silence)));
    Future<void> readLines() async {
      while (await _asNetwork(stopper.race(lines.moveNext()))) {
        if (perEvent && lines.current.isEmpty) held = 0;
        if (onLine(lines.current) case final Future<void> handled) await stopper.race(handled);
      }
    }

    try {
      await (perEvent ? readLines() : _asNetwork(readLines().timeout(patience.reply)));
    } finally {
      lines.cancel().ignore();
    }
  }

  Future<T> _await<T>(Future<T> work, Stopper stopper) => _asNetwork(stopper.race(work).timeout(patience.silence));

  Future<T> _asNetwork<T>(Future<T> work) => work.onError<Exception>(
    (error, _) => throw YadaException('network', 'The service could not be reached: $error'),
    test: (error) => error is! YadaException,
  );
}

YadaException _refusal(TransportResponse response, String body) {
  final status = response.status, seconds = int.tryParse(response.headers['retry-after'] ?? '');
  final isProblem = response.headers['content-type']?.startsWith('application/problem+json') ?? false;
  final problem = isProblem && body.isNotEmpty ? decode(body) : const <String, Object?>{};
  return YadaException(
    '${problem['code'] ?? 'bad_response'}',
    '${problem['detail'] ?? 'HTTP $status came from something other than the service. Check the URL and any proxy.'}',
    status: status,
    retryAfter: seconds == null ? null : Duration(seconds: seconds),
  );
}

final _longDigits = RegExp(r'\d{16}');
final _longInteger = RegExp(r'^-?\d{16}\d*$');
// Matching a whole string would overflow the stack on a long one, and take quadratic time on one that is not closed.
final _escapeQuoteOrNumber = RegExp(r'\\.|"|-?\d[\d.eE+-]*');

/// An integer too large for an [int] becomes a string, or a card would show another id than the one approved.
String _exact(String json) {
  var isInString = false;
  return json.replaceAllMapped(_escapeQuoteOrNumber, (match) {
    final token = match[0]!;
    if (token == '"') isInString = !isInString;
    return isInString || !_longInteger.hasMatch(token) || '${int.tryParse(token)}' == token ? token : '"$token"';
  });
}

Json decode(String text) {
  if (text.contains(_longDigits)) text = _exact(text);
  try {
    if (jsonDecode(text) case final Json json) return json;
  } on FormatException {
    // Reported below, like JSON of another shape.
  }
  throw YadaException('bad_response', "The reply is not the service's JSON. Check the URL and any proxy.");
}
