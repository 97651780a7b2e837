import { z } from 'zod';
import { defineCodec } from './codec.ts';

/** `replies.content` */
export const replyContentCodec = defineCodec('reply', z.strictObject({ from: z.string(), text: z.string() }));
