import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import {
  builtInRule,
  credentialRule,
  findCredentials,
  keepLive,
  mask,
  maskPair,
  scrub,
  withheldFields,
} from '../../src/kinds/index.ts';
import { readManifests } from '../../src/sync/index.ts';
import { hasSamples, sample } from '../support/samples.ts';

const found = (object: unknown, rule = builtInRule) => findCredentials(object, rule).map(({ value }) => value);
const pod = (container: object, metadata: object = {}) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata: { name: 'web', ...metadata },
  spec: { containers: [{ name: 'main', image: 'web:1', ...container }] },
});
const env = (variables: Record<string, string>) =>
  pod({ env: Object.entries(variables).map(([name, value]) => ({ name, value })) });
const config = (data: object) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'app' }, data });
const custom = (spec: object) => ({ apiVersion: 'example.com/v1', kind: 'Widget', metadata: { name: 'one' }, spec });
const words = (text: string) => text.trim().split(/\s+/);
const PEM = '-----BEGIN EC PRIVATE KEY-----\nbm90IGEgcmVhbCBrZXk=\n-----END EC PRIVATE KEY-----';

describe('a setting', () => {
  test.for(
    words(`DB_PASSWORD PGPASSWORD MYSQL_PWD SMTP_PASS db.passwd adminPassword GITHUB_TOKEN authtoken API_KEY APIKey
      apikey STRIPE_KEY AWS_SECRET_ACCESS_KEY SECRET_KEY_BASE client-secret AUTH_SECRET PASSWORD_2 DB_PASSWORD_PROD
      password2 API_KEY_STAGING KEY_PASSPHRASE tls.key CREDENTIALS BASIC_AUTH API_KEYS password.txt SECRET TOKEN`),
  )('named %s is a credential', (name) => {
    expect(found(env({ [name]: 'hunter' }))).toEqual(['hunter']);
    expect(found(config({ [name]: 'hunter' }))).toEqual(['hunter']);
    expect(found(pod({ args: [`--${name}=hunter`] }))).toEqual(['hunter']);
    expect(found(pod({ args: [`--${name}`, 'hunter'] }))).toEqual(['hunter']);
  });

  test.for(
    words(`PASSWORD_FILE TOKEN_URL TOKEN_AUDIENCE SECRET_NAME secretNamespace AWS_ACCESS_KEY_ID KEY_PREFIX PUBLIC_KEY
      PARTITION_KEY ROUTING_KEY CACHE_KEY BYPASS COMPASS_HOST KEYCLOAK_REALM MONKEY TOKENIZER AUTH_MODE AUTHOR
      PASSWORD_ENCODER existingSecret imagePullSecret passwordKey KEYSTORE_TYPE OAUTH_PROVIDER KEY PASSIVE_MODE`),
  )('named %s is none', (name) => {
    expect(found(env({ [name]: 'orders-v2' }))).toEqual([]);
  });

  test.for(
    ['', '3600', '1.5', '30s', 'true', 'False', '/run/secrets/db', './certs/a.pem', 'token.txt', '$(DB_TOKEN)'].concat([
      '${TOKEN}',
      '{{ .Values.token }}',
      'arn:aws:secretsmanager:eu-west-1:1:secret:db',
    ]),
  )('with the value %j is none', (value) => {
    expect(found(env({ API_TOKEN: value }))).toEqual([]);
  });

  test.for(['123456', '/k7Qp2Zr9XwLm4Tn8Vb1/Yc5', '$2a$10$abcdefghij', 'two words', 'пароль', '$ecr3t'])(
    'with the password %j is one',
    (value) => expect(found(env({ DB_PASSWORD: value }))).toEqual([value]),
  );
});

test.for([
  ['postgres://app:s3cret@db:5432/shop?sslmode=require', 's3cret'],
  ['redis://:s3cret@cache', 's3cret'],
  ['amqp://app:p@ss/w0rd@mq/host', 'p@ss/w0rd'],
  ['app:s3cret@tcp(db:3306)/shop', 's3cret'],
  ['jdbc:postgresql://db/shop?user=app&password=s3cret&ssl=true', 's3cret'],
  ['Server=db;User Id=app;Password=two words;Encrypt=true', 'two words'],
  ['host=db user=app password=s3cret dbname=shop', 's3cret'],
  ['-Xmx1g -Ddb.password=s3cret -Dcolour=red', 's3cret'],
  ['migrate --token s3cret --verbose', 's3cret'],
  ['PGPASSWORD="two words" psql -h db', 'two words'],
  ['mysql -h db -u root -ps3cret shop', 's3cret'],
  ['redis-cli -h cache -a s3cret ping', 's3cret'],
  ['curl -s -u admin:s3cret http://search', 's3cret'],
  ['curl -H "Authorization: Bearer abc123def456" http://api', 'abc123def456'],
  ['db:\n  user: app\n  password: two words\n  port: 5432\n', 'two words'],
  ['db:\r\n  password: "a\\"b"\r\n  port: 5432\r\n', 'a\\"b'],
  ['token: |\n  first\n  second\nport: 1\n', 'first\n  second'],
  ['env:\n- name: DB_PASSWORD\n  value: s3cret\n- name: HOST\n  value: db\n', 's3cret'],
  ['db: { user: app, password: s3cret }\n', 's3cret'],
  ['{"db":{"user":"app","password":"s3cret"}}', 's3cret'],
  ['[{"name":"DB_PASSWORD","value":"s3cret"}]', 's3cret'],
  ['[db]\nuser = app\npassword = s3cret\n', 's3cret'],
  ['\uFEFFdb.password: s3cret\n', 's3cret'],
  ['# db.password=s3cret\nport=1\n', 's3cret'],
  ['<db><user>app</user><password>s3cret</password></db>', 's3cret'],
  ['<db user="app" password="s3cret"/>', 's3cret'],
  ['port 6379\nrequirepass s3cret\n', 's3cret'],
  [`ca: none\n${PEM}\nafter`, PEM],
  [btoa(PEM), btoa(PEM)],
])('of the text %j, only the credential is hidden', ([text, credential]) => {
  const object = config({ setting: text });
  expect(found(object)).toEqual([credential]);
  expect(mask(object, builtInRule).data).toEqual({ setting: text!.replace(credential!, '<withheld:1>') });
  expect(keepLive(mask(object, builtInRule), object, builtInRule).object).toEqual(object);
});

test.for([
  'https://example.com:8443/@scope/package',
  'ssh://git@example.com/shop.git',
  'postgres://app:$(DB_PASSWORD)@db/shop',
  'registry.example.com:5000/web@sha256:0123456789abcdef0123456789abcdef',
  'failed to fetch token: connection refused',
  "couldn't find key password in Secret shop/db",
  'secret "db" not found',
  'location / {\n  proxy_pass http://web;\n}\n',
  'password:\n  secretKeyRef:\n    name: db\n    key: password\n',
  'bearer_token_file: /var/run/secrets/token\nmax_tokens: 4096\n',
  'Basic authentication is off',
  'login --password-stdin --user app',
  'mysql -h db -p"$MYSQL_PASSWORD"',
  'curl -H "Authorization: Bearer $TOKEN" http://api',
  '-----BEGIN CERTIFICATE-----\nbm90IGEgcmVhbCBrZXk=\n-----END CERTIFICATE-----',
])('the text %j holds none', (text) => expect(found(config({ setting: text }))).toEqual([]));

test('references, selectors and tolerations stay', () => {
  const object = custom({
    automountServiceAccountToken: true,
    tolerations: [{ key: 'dedicated0123456789abcdef', operator: 'Exists' }],
    topologyKey: 'kubernetes.io/hostname',
    matchLabelKeys: ['pod-template-hash'],
    volumes: [{ name: 'tls', secret: { secretName: 'web-tls', items: [{ key: 'tls.key', path: 'tls.key' }] } }],
    env: [{ name: 'DB_PASSWORD', valueFrom: { secretKeyRef: { name: 'db', key: 'password' } } }],
    data: [{ secretKey: 'password', remoteRef: { key: 'shop/db' } }],
    password: { name: 'db', key: 'password' },
    tlsSecret: 'web-tls',
    tokenExpirationSeconds: 600,
  });
  const annotations = { 'nginx.ingress.kubernetes.io/auth-secret': 'basic-auth' };
  expect(found({ ...object, metadata: { name: 'one', annotations } })).toEqual([]);
});

test('the fields of a custom resource are judged by their names', () => {
  const object = custom({
    admin: { password: 'one', apiKey: { value: 'two' } },
    passwords: { ann: 'three' },
    template: { kind: 'Secret', metadata: { name: 'inner' }, stringData: { anything: 'four' } },
  });
  expect(found(object)).toEqual(['one', 'two', 'three', 'four']);
});

describe('copies', () => {
  const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

  test('in annotations, arguments and messages are hidden', () => {
    const container = { env: [{ name: 'TOKEN', value: 'x9<"7f>k' }], args: ['login', 'x9<"7f>k'] };
    const annotations = { note: 'it is x9<"7f>k now', 'example.com/applied': 'H4sIAAAA', owner: 'ann' };
    const shown = mask({ ...pod(container, { annotations }), status: { message: 'bad: "x9<\\"7f>k"' } }, builtInRule);
    expect(JSON.stringify(shown)).not.toMatch(/7f|H4sI/);
    expect(shown.metadata).toMatchObject({ annotations: { note: 'it is <withheld:1> now', owner: 'ann' } });
  });

  test('of an earlier version are hidden, though the object has no credential now', () => {
    const annotations = { [LAST_APPLIED]: JSON.stringify(pod({ args: ['--password', 'old'] })) };
    expect(found(pod({}, { annotations }))).toEqual([annotations[LAST_APPLIED]]);
    expect(found(pod({}, { annotations: { [LAST_APPLIED]: JSON.stringify(pod({})) } }))).toEqual([]);
  });

  test('are not sought for a password that is a common word', () => {
    expect(found(env({ POSTGRES_PASSWORD: 'postgres', POSTGRES_USER: 'postgres' }))).toEqual(['postgres']);
  });

  test('in a message about the object are hidden', () => {
    expect(scrub('Invalid value: "a\\"b1"', env({ TOKEN: 'a"b1' }), builtInRule)).toBe('Invalid value: "<withheld>"');
  });
});

test('users add names and exempt names, in any case and with stars', () => {
  const rule = credentialRule({ add: ['*_dsn', 'PIN'], exempt: ['CSRF_TOKEN', 'demo.conf'] });
  expect(found(env({ SENTRY_DSN: 'one', pin: '42', CSRF_TOKEN: 'x', TOKEN: 'two' }), rule)).toEqual([
    'one',
    '42',
    'two',
  ]);
  expect(found(config({ 'a.conf': 'pin=42\ncsrf_token=x\n', 'demo.conf': 'password=x\n' }), rule)).toEqual(['42']);
  for (const name of ['', '*', 'A B', 'A=1']) expect(() => credentialRule({ add: [name] })).toThrow(/cannot name/);
});

test('two versions differ just where a credential changed', () => {
  const pair = maskPair(env({ A_TOKEN: 'a', B_TOKEN: 'b' }), env({ A_TOKEN: 'a', B_TOKEN: 'c' }), builtInRule);
  expect(pair).toEqual([
    env({ A_TOKEN: '<withheld:1>', B_TOKEN: '<withheld:1>' }),
    env({ A_TOKEN: '<withheld:1>', B_TOKEN: '<withheld:2>' }),
  ]);
});

describe('a withheld field', () => {
  const stored = mask(env({ URL: 'db://app:old@one/shop', TOKEN: 'old' }), builtInRule);

  test('takes the live value, wherever that now stands', () => {
    expect(keepLive(stored, env({ NEW: '1', TOKEN: 'live', URL: 'db://app:pw@two/shop' }), builtInRule)).toEqual({
      object: env({ URL: 'db://app:pw@one/shop', TOKEN: 'live' }),
      kept: ['spec.containers[main].env[URL].value', 'spec.containers[main].env[TOKEN].value'],
      missing: [],
    });
  });

  test("is missing if the live object has none, or another user's", () => {
    expect(keepLive(stored, undefined, builtInRule).missing).toEqual(withheldFields(stored));
    const { missing } = keepLive(stored, env({ TOKEN: 'live', URL: 'db://root:pw@one/shop' }), builtInRule);
    expect(missing).toEqual(['spec.containers[main].env[URL].value']);
  });

  test.for([
    ['db:\n  password: one\n', 'smtp:\n  password: two\n'],
    ['[db]\npassword = one\n', '[smtp]\npassword = two\n'],
    ['"db": {"password": "one"}, ', '"smtp": {"password": "two"}, '],
  ])('comes from its own section of a file, and never from another: %j', ([db, smtp]) => {
    const complete = (wanted, live) =>
      keepLive(mask(config({ file: wanted }), builtInRule), config({ file: live }), builtInRule);
    expect(complete(db, smtp).missing).toEqual(['data.file']);
    expect(complete(db, smtp + db).object).toEqual(config({ file: db }));
    expect(complete(db + smtp, smtp + db).object).toEqual(config({ file: db + smtp }));
  });

  test('is missing if it cannot be told from another of its name', () => {
    const [a, b] = ['- password: one\n  user: a\n', '- password: two\n  user: b\n'];
    const file = mask(config({ 'app.yaml': a + b }), builtInRule);
    expect(keepLive(file, config({ 'app.yaml': b + a }), builtInRule).missing).toEqual(['data["app.yaml"]']);
    expect(keepLive(file, config({ 'app.yaml': a + b }), builtInRule).missing).toEqual([]);
  });
});

test('any password is hidden in every place, and comes back from the live object', () => {
  const passwords = fc
    .string({
      unit: fc.oneof(
        fc.constantFrom(...' "\'\\\n\t<>&;,=:@/${}#'.split('')),
        fc.string({ unit: 'grapheme', minLength: 1, maxLength: 1 }),
      ),
    })
    .map((text) => `Zq7${text}Xw9`);
  fc.assert(
    fc.property(passwords, (password) => {
      const container = {
        env: [
          { name: 'DB_PASSWORD', value: password },
          { name: 'URL', value: `db://app:${encodeURIComponent(password)}@db/shop` },
          { name: 'CONFIG', value: JSON.stringify({ token: password }) },
        ],
        args: [`--api-key=${password}`, '--token', password],
      };
      const object = pod(container, { annotations: { copy: JSON.stringify(container) } });
      const shown = mask(object, builtInRule);
      expect(JSON.stringify(shown)).not.toMatch(/Zq7|Xw9/);
      expect(mask(shown, builtInRule)).toEqual(shown);
      expect(keepLive({ spec: shown.spec }, object, builtInRule).object).toEqual({ spec: object.spec });
      expect(found(pod({ args: [`--api-key=${password}`] }))).toEqual([password]);
    }),
    { seed: 1, numRuns: 500 },
  );
});

test.skipIf(!hasSamples)("nothing is hidden in other projects' manifests, which hold no credential", async () => {
  const manifests = await readManifests(sample('.'), { recursive: true });
  expect(manifests.length).toBeGreaterThan(40);
  expect(manifests.flatMap(({ object }) => found(object))).toEqual([]);
});

test.for([
  'db:\n  password:\n    hunter\n  host: db\n',
  'passwords:\n  - hunter\n  - hunter too\nhost: db\n',
  'passwords:\n- hunter\nhost: db\n',
  "CREATE USER app WITH PASSWORD 'hunter'; -- host",
  "alter user 'app'@'host' identified by 'hunter';",
  "define('DB_PASSWORD', 'hunter'); // host",
  "os.environ['DB_PASSWORD'] = 'hunter' # host",
  'password = """hunter"""\nhost = "db"',
  'Host db\nHTTP_Passwd hunter # host\n',
  'password=$hunter\nhost=db',
])('a file hides its password, and only that: %j', (file) => {
  const shown = mask(config({ file }), builtInRule);
  expect(JSON.stringify(shown)).not.toContain('hunter');
  expect(JSON.stringify(shown)).toContain('host');
  expect(keepLive(shown, config({ file }), builtInRule).object).toEqual(config({ file }));
});
