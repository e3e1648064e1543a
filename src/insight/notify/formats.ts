import { excerpt } from '../../kinds/excerpts.ts';
import type { Notification } from './types.ts';
import { formatTime } from './wording.ts';

export type NotifyFormat = 'json' | 'slack';

/** Where a message comes from: a registry's prefix, and a notifier's name. */
export interface Sender {
  prefix: string;
  name: string;
}

/** Slack takes 3,000 characters in a text object, and advises at most 4,000 in a message's own text. */
const SLACK_TEXT_LENGTH = 3000;
const SLACK_ESCAPES: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;' };
const MARKS: Partial<Record<Notification['type'], string>> = { unwell: '🔴 ', recovered: '🟢 ', blind: '⚠️ ' };

/** A CloudEvent of version 1.0, in its JSON format. */
function cloudEvent({ id, type, time, subject, ...data }: Notification, { prefix, name }: Sender): object {
  const source = `${prefix}/notify/${name}`.split('/').map(encodeURIComponent).join('/');
  return {
    specversion: '1.0',
    id,
    source,
    type: `annals.${type}`,
    time,
    subject,
    datacontenttype: 'application/json',
    data,
  };
}

/** Slack reads mentions and links between angle brackets. The text is cut so that no escape is split. */
function slackText(text: string): string {
  const escaped = text.replaceAll(/[&<>]/g, (character) => SLACK_ESCAPES[character]!);
  return excerpt(escaped, SLACK_TEXT_LENGTH).replace(/&[a-z]*…$/, '…');
}

/** Users' text goes only where Slack reads no markup. The one link is ours, and has a block to itself. */
function slackMessage({ type, time, title, details, link }: Notification, { name }: Sender): object {
  const plain = (text: string): object => ({ type: 'plain_text', text: slackText(text), emoji: false });
  const heading = (MARKS[type] ?? '') + title;
  const markup = link && `<${link.replaceAll('|', '%7C').replaceAll('&', '&amp;')}|Open in Annals>`;
  const hasLink = markup !== undefined && markup.length <= SLACK_TEXT_LENGTH;
  const footer = [
    plain(`${name} · ${formatTime(time)}`),
    ...(hasLink ? [{ type: 'mrkdwn', text: markup, verbatim: true }] : []),
  ];
  const text = [heading, ...details.map((line) => `• ${line}`)].join('\n');
  return {
    // With blocks, Slack shows this text only in notifications.
    text: slackText(text),
    mrkdwn: false,
    unfurl_links: false,
    unfurl_media: false,
    blocks: [
      { type: 'section', text: plain(text) },
      { type: 'context', elements: footer },
    ],
  };
}

export const FORMATS: Record<
  NotifyFormat,
  { contentType: string; bodyOf: (message: Notification, sender: Sender) => object }
> = {
  json: { contentType: 'application/cloudevents+json; charset=utf-8', bodyOf: cloudEvent },
  slack: { contentType: 'application/json; charset=utf-8', bodyOf: slackMessage },
};
